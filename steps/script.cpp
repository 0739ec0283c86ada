#include "steps/script.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "steps/reader.h"

namespace leakloop::steps {
namespace {

/// What a call leaves on average, once the first quarter of the runs has filled caches.
double mean(const Outcome& outcome, std::int64_t Remainder::* figure) {
  double sum = 0, calls = 0;
  for (const Remainder& run : std::span(outcome.runs).subspan(outcome.runs.size() / 4)) {
    sum += static_cast<double>(run.*figure);
    calls += run.calls;
  }
  return std::max(sum / calls, 0.0);
}

void describe_leak(const Diagnosis& diagnosis, bool counts_tensor_bytes, Report& report) {
  const Outcome& outcome = diagnosis.outcome;
  const double tensors =
      mean(outcome, report.collectable ? &Remainder::garbage_bytes : &Remainder::tensor_bytes);
  report.bytes_per_iteration = counts_tensor_bytes ? tensors : 0;
  report.heap_bytes_per_iteration = mean(outcome, &Remainder::heap_bytes);
  report.heap_blocks_per_iteration = mean(outcome, &Remainder::blocks);
  report.trace.iterations.resize(outcome.calls());
  constexpr std::array kLeft{"tensors",          "tensors",    "memory other than tensors",
                             "open descriptors", "references", "objects"};
  constexpr std::array kFreedBy{"nothing frees", "only Python's collector frees",
                                "only the end of the region around the loop frees"};
  report.message = fmt::format("{} calls of the step leave more and more {} behind, which {}{}{}",
                               outcome.calls(), kLeft[static_cast<std::size_t>(diagnosis.symptom.kind)],
                               kFreedBy[static_cast<std::size_t>(diagnosis.kind)],
                               diagnosis.remark.empty() ? "" : "; ", diagnosis.remark);
}

/// The first cause becomes the report's own, unless it has one.
void add_causes(const std::vector<Sighting::Cause>& causes, Report& report) {
  for (const Sighting::Cause& cause : causes) {
    if (!report.signature.empty()) {
      report.further_signatures.push_back(cause.signature);
      continue;
    }
    report.signature = cause.signature;
    if (!cause.evidence) continue;
    const LeakEvidence& evidence = report.evidence.emplace(*cause.evidence);
    report.chain = evidence.chain;
    report.holder = evidence.holder.empty() ? std::nullopt : std::optional(evidence.holder);
    const auto in_script = std::ranges::find(evidence.stack, kScriptFile, &Frame::file);
    if (in_script != evidence.stack.end()) report.line = in_script->line;
  }
}

/// The shortest measuring that shows something wrong, or else the longest that was needed.
Outcome measure(Runner& runner, Runner::Script& script) {
  Outcome outcome = runner.run(script);
  for (const Length length : {Length::Medium, Length::Long}) {
    if (!outcome.is_conclusive || !symptoms_of(outcome).empty() ||
        (length == Length::Long && !is_still_rising(outcome)))
      break;
    outcome = runner.run(script = lengthened(runner.target(), script, length, outcome));
  }
  return outcome;
}

}  // namespace

Runner::Script script_of(const std::string& text, const std::filesystem::path& path) {
  return {.text = text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text,
          .path = path.empty() ? "" : std::filesystem::absolute(path).string()};
}

std::optional<Step> step_in(Runner& runner, const std::string& text) {
  try {
    return read_step(runner.target(), text);
  } catch (const loop::Refusal&) {
    return std::nullopt;
  }
}

int count_simple_lines(const std::string& script) {
  const auto is_simple = [](std::string_view line) {
    return !line.ends_with(':') && !mentions(line, "import") && !trimmed(line).starts_with('@');
  };
  return static_cast<int>(std::ranges::count_if(lines_of(script), is_simple));
}

void describe_run_without_bug(const Outcome& outcome, Report& report) {
  if (!outcome.error.empty()) {
    const std::string_view type = check_of(outcome.error);
    report.verdict = Verdict::Error;
    report.error = {
        outcome.line, static_cast<int>(outcome.calls()) - (outcome.has_loop ? 0 : 1), std::string(type),
        std::string(trimmed(outcome.error.substr(std::min(type.size() + 1, outcome.error.size()))))};
    report.message = outcome.error;
  } else if (!outcome.unmeasured.empty()) {
    report.message = "leakloop's own measuring failed: " + outcome.unmeasured;
  } else if (!outcome.is_conclusive) {
    report.message =
        outcome.has_loop
            ? "the script leaves its loop early"
            : "the script does not end in `for i in range(100):`, so there is no step to measure";
  } else if (report.message.empty()) {
    report.verdict = Verdict::Steady;
  }
}

Report check_script(Runner& runner, const std::string& text, const std::filesystem::path& path,
                    const Mutes& mutes) {
  using enum Diagnosis::Result;
  const TargetFile& target = runner.target();
  Runner::Script script = script_of(text, path);
  Outcome outcome = measure(runner, script);
  if (outcome.is_not_python) throw loop::Refusal({outcome.line, 1}, outcome.error);
  Report report{.expected = Verdict::Steady};
  report.trace.hung = outcome.hung;
  if (outcome.line > 0) report.line = outcome.line;
  for (const Symptom& symptom : symptoms_of(outcome)) {
    const bool is_first = report.signature.empty();
    if (!symptom.is_leak()) {
      const std::optional<Step> step = step_in(runner, text);
      add_causes(outcome.hung ? std::vector<Sighting::Cause>{{"crash: " + outcome.crash}}
                              : causes_of(target, describe_fault(runner, script, symptom, outcome),
                                          step ? signature_forms(target, *step) : FormSet(), Naming::AsOwn),
                 report);
      report.verdict = Verdict::Fault;
      report.message = trimmed(cause_of(report.signature));
      continue;
    }
    const Diagnosis diagnosis = diagnose(runner, script, symptom);
    if (diagnosis.result == Acquitted) outcome = diagnosis.outcome;
    if (diagnosis.result != Confirmed) {
      if (is_first && diagnosis.result != Acquitted)
        report.message = (diagnosis.result == Failed ? "memory rises, but " : "") + diagnosis.remark;
      continue;
    }
    const std::optional<Step> step = step_in(runner, text);
    add_causes(causes_of(target, diagnosis, step ? signature_forms(target, *step) : FormSet(), Naming::AsOwn),
               report);
    if (const std::optional<Header> header = read_header(text);
        header && is_former_signature(header->signature, diagnosis))
      report.former_signatures.push_back(header->signature);
    if (step)
      std::ranges::copy(former_signatures(runner, *step, diagnosis, mutes),
                        std::back_inserter(report.former_signatures));
    if (!is_first) continue;
    report.verdict = Verdict::Leak;
    report.collectable = diagnosis.kind == LeakKind::Collectable;
    report.regional = diagnosis.kind == LeakKind::Regional;
    describe_leak(diagnosis, !target.live_bytes.text.empty(), report);
  }
  if (!report.signature.empty()) return report;
  report.trace.iterations.resize(outcome.calls());
  if (report.message.empty() && outcome.is_conclusive && rises_to_the_end(outcome))
    report.message = fmt::format(
        "memory still rises after {} calls of the step, but too seldom to tell a leak from a cache",
        outcome.calls());
  describe_run_without_bug(outcome, report);
  return report;
}

void add_evidence(Runner& runner, const std::string& text, Report& report) {
  Runner::Script script = script_of(text, "");
  script.calls = report.period;
  script.is_model_loop = true;
  const Diagnosis diagnosis =
      diagnose(runner, script, {report.collectable ? Symptom::Kind::Garbage : Symptom::Kind::Tensors});
  if (diagnosis.result != Diagnosis::Result::Confirmed || diagnosis.leaks.empty()) return;
  report.former_signatures = report.signatures();
  report.signature.clear();
  report.further_signatures.clear();
  add_causes(causes_of(runner.target(), diagnosis, {}, Naming::AsOwn), report);
}

Finding shrink_script(Runner& runner, const std::string& text, const std::filesystem::path& path,
                      const Report& report) {
  Runner::Script script = script_of(text, path);
  const std::vector<Symptom> symptoms = symptoms_of(measure(runner, script));
  if (symptoms.empty())
    throw std::runtime_error(path.string() + ": the finding comes and goes, so it cannot be shrunk");
  const Symptom& symptom = symptoms[0];
  const Test holds = pinned_to(runner, symptom);
  if (const std::optional<Step> step = step_in(runner, text); step && holds(*step)) {
    const std::vector<Finding> findings =
        confirm(runner, {shrink(runner.target(), *step, holds), symptom, holds}, {});
    if (!findings.empty() && findings.back().status == Finding::Status::Confirmed) return findings.back();
  }
  const std::string smallest = shrink_lines(script.text, [&](const std::string& candidate) {
    const Outcome outcome = runner.run({.text = candidate, .path = script.path, .calls = script.calls});
    return shows(outcome, symptom) && (!symptom.is_leak() || kind_of(symptom, outcome) == report.leak_kind());
  });
  const Report again = check_script(runner, smallest, path);
  const Report& shown = again.signature.empty() ? report : again;
  Finding finding{.signature = shown.signature,
                  .further_signatures = shown.further_signatures,
                  .verdict = shown.verdict,
                  .kind = shown.leak_kind(),
                  .evidence = again.evidence,
                  .statements = count_simple_lines(smallest)};
  finding.set_repro(header_for(runner), smallest);
  return finding;
}

}  // namespace leakloop::steps
