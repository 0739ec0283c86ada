#include "steps/script.h"

#include <fmt/core.h>

#include <algorithm>

#include "properties/corpus/entry.h"
#include "steps/reader.h"
#include "steps/shrink.h"

namespace leakloop::steps {
namespace {

Runner::Script script_of(const std::string& text, const std::filesystem::path& path) {
  return {.text = text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text,
          .path = std::filesystem::absolute(path),
          .seconds = loop::Budget().seconds};
}

std::optional<Step> step_in(Runner& runner, const std::string& text) {
  try {
    return read_step(runner.target(), text);
  } catch (const loop::Refusal&) {
    return std::nullopt;
  }
}

/// The one in the header, as long as the script still shows that kind of leak. Forms come and go, and a mute
/// list must not depend on that.
std::string leak_signature(Runner& runner, const std::string& text, const Symptom& symptom, LeakKind kind) {
  const std::optional<Header> header = read_header(text);
  if (header && header->signature.starts_with(signature_prefix(symptom, kind))) return header->signature;
  const std::optional<Step> step = step_in(runner, text);
  return signature_of(runner.target(), symptom, kind,
                      step ? telling_forms(runner.target(), *step) : FormSet());
}

/// What the usual run leaves. The first runs also fill caches.
double median(std::vector<Remainder> runs, std::int64_t Remainder::* figure) {
  std::ranges::sort(runs, {}, figure);
  const Remainder& middle = runs[runs.size() / 2];
  return static_cast<double>(middle.*figure);
}

/// A loop that keeps something only now and then is no closed step, and a clean run does not acquit it. This
/// looks at each of the last two quarters of the runs.
bool rises_now_and_then(const Outcome& outcome) {
  const auto rises_in = [&](std::size_t quarter, std::int64_t Remainder::* figure) {
    std::int64_t sum = 0;
    for (std::size_t run = outcome.runs.size() * quarter / 4; run < outcome.runs.size() * (quarter + 1) / 4;
         ++run)
      sum += outcome.runs[run].*figure;
    return sum > 0;
  };
  return std::ranges::any_of(
      std::array{&Remainder::blocks, &Remainder::tensor_bytes, &Remainder::garbage_bytes},
      [&](auto figure) { return rises_in(2, figure) && rises_in(3, figure); });
}

void describe_leak(const Outcome& outcome, bool counts_tensor_bytes, Report& report) {
  const bool is_garbage = report.leak_kind() == LeakKind::Collectable;
  const double tensors =
      median(outcome.runs, is_garbage ? &Remainder::garbage_bytes : &Remainder::tensor_bytes);
  report.bytes_per_iteration = counts_tensor_bytes ? tensors : 0;
  report.heap_bytes_per_iteration = median(outcome.runs, &Remainder::heap_bytes);
  report.heap_blocks_per_iteration = median(outcome.runs, &Remainder::blocks);
  const std::string_view what =
      tensors > 0 ? "tensors" : (counts_tensor_bytes ? "heap but no tensor bytes" : "heap");
  const std::string_view until =
      is_garbage ? "only Python's collector frees"
                 : (report.regional ? "only the end of the region around the loop frees" : "nothing frees");
  report.message =
      fmt::format("each of {} runs of the step leaves {} behind, which {}", outcome.runs.size(), what, until);
}

}  // namespace

Report check_script(Runner& runner, const std::string& text, const std::filesystem::path& path) {
  Runner::Script script = script_of(text, path);
  script.until_clean = false;
  const Outcome outcome = runner.run(script);
  if (outcome.is_not_python) throw loop::Refusal({outcome.line, 1}, outcome.error);
  const std::vector<Symptom> symptoms = symptoms_of(outcome);
  Report report{.expected = Verdict::Steady};
  report.trace.iterations.resize(outcome.runs.size());
  report.trace.hung = outcome.hung;
  if (outcome.line > 0) report.line = outcome.line;
  for (const Symptom& symptom : symptoms) {
    const LeakKind kind = symptom.is_leak() ? kind_of(symptom, outcome) : LeakKind::Unbounded;
    const std::string signature = symptom.is_leak()
                                      ? leak_signature(runner, text, symptom, kind)
                                      : "crash: " + (outcome.hung ? outcome.crash : symptom.text);
    if (!report.signature.empty()) {
      report.further_signatures.push_back(signature);
      continue;
    }
    report.signature = signature;
    report.verdict = symptom.is_leak() ? Verdict::Leak : Verdict::Fault;
    report.collectable = kind == LeakKind::Collectable;
    report.regional = kind == LeakKind::Regional;
    report.message = trimmed(cause_of(signature));
    if (symptom.is_leak()) describe_leak(outcome, !runner.target().live_bytes.text.empty(), report);
  }
  if (!symptoms.empty()) return report;

  if (!outcome.error.empty()) {
    const std::string_view type = check_of(outcome.error);
    report.verdict = Verdict::Error;
    report.error = {
        outcome.line, static_cast<int>(outcome.runs.size()) - (outcome.has_loop ? 0 : 1), std::string(type),
        std::string(trimmed(outcome.error.substr(std::min(type.size() + 1, outcome.error.size()))))};
    report.message = outcome.error;
  } else if (!outcome.unmeasured.empty()) {
    report.message = "leakloop's own measuring failed: " + outcome.unmeasured;
  } else if (std::ssize(outcome.runs) < script.runs) {
    report.message =
        outcome.has_loop
            ? "the script leaves its loop early"
            : "the script does not end in `for i in range(100):`, so there is no step to measure";
  } else if (rises_now_and_then(outcome)) {
    report.message =
        "memory rises in some runs and not in others, so this is no closed step; `leakloop watch` takes any "
        "PyTorch script";
  } else {
    report.verdict = Verdict::Steady;
  }
  return report;
}

Finding shrink_script(Runner& runner, const std::string& text, const std::filesystem::path& path,
                      const Report& report) {
  Runner::Script script = script_of(text, path);
  const std::vector<Symptom> symptoms = symptoms_of(runner.run(script));
  if (symptoms.empty())
    throw std::runtime_error(path.string() + ": the finding comes and goes, so it cannot be shrunk");
  if (const std::optional<Step> step = step_in(runner, text);
      step && shows(runner.screen(*step), symptoms[0])) {
    if (std::optional<Finding> finding = make_finding(runner, *step, symptoms[0])) return std::move(*finding);
  }
  const std::string smallest = shrink_lines(script.text, [&](const std::string& candidate) {
    const Outcome outcome = runner.run({.text = candidate, .path = script.path});
    return shows(outcome, symptoms[0]) &&
           (!symptoms[0].is_leak() || kind_of(symptoms[0], outcome) == report.leak_kind());
  });
  const auto is_simple = [](std::string_view line) {
    return !line.ends_with(':') && !mentions(line, "import") && !trimmed(line).starts_with('@');
  };
  return {report.signature, report.verdict,
          static_cast<int>(std::ranges::count_if(lines_of(smallest), is_simple)),
          with_header(runner, report.signature, smallest)};
}

}  // namespace leakloop::steps
