#include "steps/confirmation.h"

#include <algorithm>

#include "properties/loop/budget.h"
#include "properties/plumbing/stopwatch.h"
#include "properties/targets/fake_gpu.h"
#include "steps/blame.h"
#include "steps/printer.h"

namespace leakloop::steps {
namespace {

constexpr int kMaxSecondsForBase = 10;

Finding finding_for(const TargetFile& target, const Symptom& symptom, LeakKind kind, const Step& step) {
  return {.verdict = symptom.is_leak() ? Verdict::Leak : Verdict::Fault,
          .kind = kind,
          .trigger = differences_in(target, step),
          .statements = count_statements(step)};
}

}  // namespace

std::vector<std::string> differences_in(const TargetFile& target, const Step& step) {
  std::vector<std::string> words;
  for (const auto& [form, variations] : trigger_of(step)) {
    for (std::size_t index = 0; index < variations.size(); ++index)
      std::ranges::copy(target.forms[form].operands[index].differences(variations[index]),
                        std::back_inserter(words));
  }
  return words;
}

Test pinned_to(Runner& runner, const Symptom& symptom) {
  Runner::Screening screening;
  if (symptom.kind == Symptom::Kind::Hang) screening.seconds = loop::Budget::kBriefHangSeconds;
  return [&runner, symptom, screening, stopwatch = Stopwatch()](const Step& candidate) {
    const bool has_time = stopwatch.seconds() < loop::Budget::kMaxShrinkingSeconds &&
                          (symptom.is_leak() || runner.seconds_left() > 0);
    return has_time && shows(runner.screen(candidate, screening), symptom);
  };
}

Header header_for(Runner& runner) {
  const std::string& version = runner.release().version;
  return {.target = runner.target().framework,
          .versions = version.substr(0, version.find('+')),
          .device = runner.device() == "cpu" ? "" : describe_device(runner.device())};
}

Finding unconfirmed(Runner& runner, const Suspect& suspect, const std::string& reason) {
  const TargetFile& target = runner.target();
  const LeakKind kind = suspect.symptom.is_garbage() ? LeakKind::Collectable : LeakKind::Unbounded;
  Finding finding = finding_for(target, suspect.symptom, kind, suspect.step);
  finding.status = Finding::Status::Unconfirmed;
  finding.signature =
      signature_by_forms(target, suspect.symptom, kind, signature_forms(target, suspect.step));
  finding.reason = reason;
  finding.set_repro(header_for(runner), print_repro(target, suspect.step));
  return finding;
}

std::vector<Finding> confirm(Runner& runner, const Suspect& suspect, const Mutes& mutes,
                             const std::set<std::string>& reported) {
  using enum Diagnosis::Result;
  const TargetFile& target = runner.target();
  Runner::Script script{.calls = suspect.calls};
  if (suspect.symptom.kind == Symptom::Kind::Hang) {
    if (runner.seconds_left() < Runner::kHangSeconds)
      return {unconfirmed(runner, suspect, "the time was up while it was running")};
    script.seconds = Runner::kHangSeconds;
    script.runs = Runner::kFewestRuns;
  }
  Step step = without_needless_guards(suspect.step, suspect.holds);
  script.text = print_repro(target, step);
  std::optional<Blame> blame;
  if (target.extends && !target.is_built_in) blame.emplace(target, suspect);
  if (blame && blame->needs_no_own_form()) {
    // The base's bugs are only counted, so they get no more time than it takes to see that the evidence does
    // not name the file's own code.
    Runner::Script brief = script;
    brief.seconds = kMaxSecondsForBase;
    Diagnosis glance =
        diagnose(runner, brief, suspect.symptom, blame->has_own_form() ? Length::Medium : Length::Brief);
    if (glance.result == Acquitted || glance.result == Filling) return {};
    std::vector<Finding> findings = blame->take_findings_of_base(glance);
    if (glance.result == Acquitted) return findings;
  }
  const FormSet forms = signature_forms(target, step);
  const IsKnown is_known = [&](const Diagnosis& seen) {
    return std::ranges::all_of(
        causes_of(target, seen, forms, Naming::AsOwn),
        [&](const Sighting::Cause& cause) { return reported.contains(cause.signature); });
  };
  Diagnosis diagnosis = diagnose(runner, script, suspect.symptom, Length::Long, is_known);
  // A statement may raise only now and then, as a factorization of random numbers does.
  if (!diagnosis.remark.empty() && diagnosis.result != Filling && step != suspect.step) {
    const Diagnosis unguarded = std::move(diagnosis);
    script.text = print_repro(target, step = suspect.step);
    diagnosis = diagnose(runner, script, suspect.symptom);
    // If it raises at once, and only in a fresh process, then that process has not run what was seen to leak.
    if (diagnosis.result == Acquitted && unguarded.outcome.runs.empty() &&
        diagnosis.outcome.runs.back().caught >= diagnosis.outcome.runs.back().calls)
      diagnosis = unguarded;
  }
  if (diagnosis.result == Acquitted) return {};

  Finding common = finding_for(target, diagnosis.symptom, diagnosis.kind, step);
  common.reason = diagnosis.remark;
  if (diagnosis.result != Confirmed)
    common.status = diagnosis.result == Filling ? Finding::Status::Filling : Finding::Status::Unconfirmed;
  std::vector<Finding> findings;
  if (blame && diagnosis.result != Filling) findings = blame->take_findings_of_base(diagnosis);
  if (diagnosis.result == Acquitted) return findings;
  const Sighting sighting{causes_of(target, diagnosis, forms, Naming::AsOwn),
                          former_signatures(runner, suspect.step, diagnosis, mutes)};
  for (Finding& finding : findings_of(sighting, common, mutes)) {
    finding.set_repro(header_for(runner), script.text);
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace leakloop::steps
