#include "properties/corpus/replay.h"

#include "properties/corpus/files.h"

namespace leakloop {

Target& Replayer::target_with(const std::vector<std::string>& defects, bool needs_arithmetic) {
  const std::string device = needs_arithmetic && options_.device == "meta" ? "cpu" : options_.device;
  if (defects.empty() && device == options_.device) return *target_;
  std::unique_ptr<Target>& target = targets_[{defects, device}];
  if (!target) target = engine_target({device, defects.empty() ? options_.defects : defects});
  return *target;
}

std::optional<Mismatch> Replayer::replay(const std::filesystem::path& path) {
  const auto problem = [&](const std::string& what, const std::string& signature = "") {
    return Mismatch{path.string() + ": " + what, signature};
  };
  try {
    const std::string text = read_source(path);
    const std::optional<Header> header = read_header(text);
    const loop::Program program = loop::compile_text(text);
    const CheckOptions options = options_for(header ? header->signature : "", {.explain_growth = false});
    const bool needs_arithmetic = options.invariants.has(Invariant::Gradients);

    // Without a header, the model says what is correct.
    const Report report = check(program, target_with({}, needs_arithmetic), options);
    const Verdict wanted = header ? header->verdict : report.expected;
    // PyTorch has rules of its own, so only its bugs count against a campaign's loops.
    const bool may_differ = !target_->is_transparent() && is_named_by_hash(path) && !is_bug(report.verdict);
    if (report.verdict != wanted && !may_differ) {
      return problem(fmt::format("expected {}, got {}{}{}", name_of(wanted), name_of(report.verdict),
                                 report.message.empty() ? "" : ": ", report.message),
                     is_bug(report.verdict) ? report.signature : "");
    }
    if (!header || header->defects.empty() || !target_->is_transparent()) return std::nullopt;
    const Report planted = check(program, target_with(header->defects, needs_arithmetic), options);
    if (planted.signature == header->signature) return std::nullopt;
    return problem(fmt::format("with {} on, expected the signature '{}', got {} '{}'", header->defects[0],
                               header->signature, name_of(planted.verdict), planted.signature));
  } catch (const loop::Refusal& refusal) {
    return Mismatch{describe(refusal, path)};
  } catch (const std::invalid_argument& unknown_defect) {
    return problem(unknown_defect.what());
  }
}

}  // namespace leakloop
