#include "properties/corpus/replay.h"

#include <future>
#include <thread>

#include "properties/corpus/files.h"
#include "properties/corpus/renamed_causes.h"

namespace leakloop {

namespace {

Mismatch wrong_verdict(const std::filesystem::path& path, Verdict wanted, const Report& report) {
  return {fmt::format("{}: expected {}, got {}{}{}", path.string(), name_of(wanted), name_of(report.verdict),
                      report.message.empty() ? "" : ": ", report.message),
          false, is_bug(report.verdict) ? std::optional(report) : std::nullopt};
}

}  // namespace

Target& Replayer::target_with(const std::vector<std::string>& defects, bool needs_arithmetic) {
  if (!target_) target_ = open_target(options_);
  const EngineOptions& given = options_.engine;
  const std::string device = needs_arithmetic && given.device == "meta" ? "cpu" : given.device;
  if (defects.empty() && device == given.device) return *target_;
  std::unique_ptr<Target>& target = targets_[{defects, device}];
  if (!target) target = engine_target({device, defects.empty() ? given.defects : defects});
  return *target;
}

std::optional<Mismatch> Replayer::replay(const std::filesystem::path& path) {
  try {
    const std::string text = read_source(path);
    const std::optional<Header> header = read_header(text);
    const bool is_step = header && !header->target.empty();
    if (is_step ? header->target != scripts_.framework : header && !scripts_.takes_loops) {
      return Mismatch{
          .message = is_step ? "a closed step for " + header->target : "a loop for the engine or PyTorch",
          .is_for_other_target = true};
    }
    if (is_step && header->device.starts_with("cuda") && options_.engine.device != "cuda")
      return Mismatch{.message = "a closed step for --device cuda", .is_for_other_target = true};
    try {
      // A framework's waste is looked for in its own process, whatever the language.
      const bool is_script = is_step || (hunts_waste_ && scripts_.check);
      if (!is_script && scripts_.takes_loops) return replay_loop(path, text, header);
    } catch (const loop::Refusal&) {
      if (!scripts_.check) throw;
    }
    const Report report = scripts_.check(text, path);
    const Verdict wanted = header ? header->verdict : Verdict::Steady;
    return report.verdict == wanted ? std::nullopt : std::optional(wrong_verdict(path, wanted, report));
  } catch (const loop::Refusal& refusal) {
    return Mismatch{describe(refusal, path)};
  }
}

std::optional<Mismatch> Replayer::replay_loop(const std::filesystem::path& path, const std::string& text,
                                              const std::optional<Header>& header) {
  const loop::Program program = loop::compile_text(text);
  const CheckOptions options =
      options_for(hunts_waste_ ? kWasteCheck : (header ? std::string_view(header->signature) : ""),
                  {.explain_growth = false});
  const bool needs_arithmetic = options.invariants.has(Invariant::Gradients);

  // Without a header, the model says what is correct.
  Report report = check(program, target_with({}, needs_arithmetic), options);
  if (report.verdict == Verdict::Leak && scripts_.add_evidence) scripts_.add_evidence(text, report);
  const Verdict wanted = header ? header->verdict : report.expected;
  // PyTorch has rules of its own, so only its bugs count against a campaign's loops.
  const bool may_differ = !target_->is_transparent() && is_named_by_hash(path) && !is_bug(report.verdict);
  if (report.verdict != wanted && !may_differ) return wrong_verdict(path, wanted, report);
  if (!header || header->defects.empty() || !target_->profile().has_defects) return std::nullopt;
  if (hunts_waste_ && !records_waste(text)) return std::nullopt;
  try {
    const Report planted = check(program, target_with(header->defects, needs_arithmetic), options);
    const bool shows = header->signature.empty()
                           ? is_bug(planted.verdict)
                           : check_of(header->signature) == check_of(planted.signature) &&
                                 is_same_cause(cause_of(header->signature), cause_of(planted.signature));
    if (shows) return std::nullopt;
    return Mismatch{fmt::format("{}: with {} on, expected the signature '{}', got {} '{}'", path.string(),
                                header->defects[0], header->signature, name_of(planted.verdict),
                                planted.signature)};
  } catch (const std::invalid_argument& unknown_defect) {
    return Mismatch{path.string() + ": " + unknown_defect.what()};
  }
}

void Replayer::replay_each(const std::vector<std::filesystem::path>& files, const Listener& listener) {
  constexpr std::size_t kMinShare = 64;
  const std::size_t cores = options_.engine.device == "meta" ? std::thread::hardware_concurrency() : 1;
  const std::size_t shares = std::max<std::size_t>(std::min(files.size() / kMinShare, cores), 1);
  const auto start_of = [&](std::size_t share) { return files.size() * share / shares; };

  using Results = std::vector<std::optional<Mismatch>>;
  const auto replay_share = [&](std::size_t share) {
    Replayer own(options_);
    own.hunts_waste_ = hunts_waste_;
    Results results;
    for (std::size_t i = start_of(share); i < start_of(share + 1); ++i)
      results.push_back(own.replay(files[i]));
    return results;
  };
  std::vector<std::future<Results>> others;
  for (std::size_t share = 1; share < shares; ++share)
    others.push_back(std::async(std::launch::async, replay_share, share));

  std::size_t next = 0;
  for (; next < start_of(1); ++next) listener(files[next], replay(files[next]));
  for (std::future<Results>& other : others) {
    for (const std::optional<Mismatch>& mismatch : other.get()) listener(files[next++], mismatch);
  }
}

}  // namespace leakloop
