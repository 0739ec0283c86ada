#include "steps/confirmation.h"

#include <algorithm>

#include "properties/plumbing/stopwatch.h"
#include "steps/printer.h"

namespace leakloop::steps {
namespace {

/// Shrinking stops where it is after this long. Only hangs, compilers and rare leaks take it there.
constexpr double kMaxShrinkingSeconds = 15;
/// While a hang is shrunk, a candidate that takes this long is taken to hang too.
constexpr int kBriefHangSeconds = 2;

/// The step with a basic op of the base target in place of each of the file's own forms.
Step with_plain_op(const TargetFile& target, Step step, int op) {
  if (step.region && target.forms[step.region->form].is_own) step.region.reset();
  for (std::size_t index = places(step).size(); index-- > 0;) {
    const Place place = places(step)[index];
    const Form& form = target.forms[place->form];
    if (!form.is_own) continue;
    if (form.step.blocks() > 0) {
      place.unwrap();
    } else {
      change_form(target, *place, form.step.may_have(Piece::Kind::First) ? op : 0);
    }
  }
  repair(target, step);
  return step;
}

bool persists_with_plain_op(const TargetFile& target, const Suspect& suspect) {
  for (int number = 0; number < std::ssize(target.forms); ++number) {
    const Form& form = target.forms[number];
    const bool is_plain_op = form.is_basic && !form.is_own && form.why_skipped.empty() && form.uses.empty() &&
                             form.step.may_have(Piece::Kind::First) && form.step.may_have(Piece::Kind::Out);
    if (is_plain_op && suspect.holds(with_plain_op(target, suspect.step, number))) return true;
  }
  return false;
}

/// Takes the leaks that are the base target's out of the diagnosis, and returns them.
Diagnosis take_leaks_of_base(const TargetFile& target, const Suspect& suspect, Diagnosis& diagnosis) {
  const FormSet forms = telling_forms(target, suspect.step);
  const auto is_own = [&](int form) { return target.forms[form].is_own; };
  const bool has_own_form = std::ranges::any_of(forms_of(suspect.step), is_own);
  // What the base's region keeps until it ends, it would keep of any op that does the same.
  const bool is_in_base_region = diagnosis.kind == LeakKind::Regional && suspect.step.region && !is_own(suspect.step.region->form);
  const bool needs_no_own_form = !has_own_form || is_in_base_region || persists_with_plain_op(target, suspect);
  const auto is_of_base = [&](const std::vector<evidence::Leak>& leak) {
    const bool names_own_code = !leak.empty() && !leak[0].site.own.empty() && leak[0].site.own == leak[0].site.innermost;
    if (has_own_form && names_own_code) return false;
    Diagnosis alone{.symptom = diagnosis.symptom, .kind = diagnosis.kind, .leaks = leak};
    // A framework makes small garbage all the time, whoever calls it.
    return needs_no_own_form || (diagnosis.symptom.kind == Symptom::Kind::OtherGarbage && (leak.empty() || !leak[0].site.innermost.empty())) ||
           target.known_of_base.reason_for(causes_of(target, alone, forms, Naming::AsOfFramework)[0].signature);
  };
  Diagnosis of_base{.result = Diagnosis::Result::Acquitted, .symptom = diagnosis.symptom, .kind = diagnosis.kind};
  const bool has_evidence = !diagnosis.leaks.empty();
  std::erase_if(diagnosis.leaks, [&](const evidence::Leak& leak) {
    return is_of_base({leak}) && (of_base.leaks.push_back(leak), true);
  });
  const bool has_any = has_evidence ? !of_base.leaks.empty() : is_of_base({});
  if (has_any) of_base.result = Diagnosis::Result::Confirmed;
  if (has_any && diagnosis.leaks.empty()) diagnosis.result = Diagnosis::Result::Acquitted;
  return of_base;
}

Finding finding_for(const Symptom& symptom, LeakKind kind, const Step& step) {
  return {.verdict = symptom.is_leak() ? Verdict::Leak : Verdict::Fault, .kind = kind, .statements = count_statements(step)};
}

}  // namespace

Test pinned_to(Runner& runner, const Symptom& symptom) {
  Runner::Screening screening;
  if (symptom.kind == Symptom::Kind::Hang) screening.seconds = kBriefHangSeconds;
  return [&runner, symptom, screening, stopwatch = Stopwatch()](const Step& candidate) {
    const bool has_time = stopwatch.seconds() < kMaxShrinkingSeconds && (symptom.is_leak() || runner.seconds_left() > 0);
    return has_time && shows(runner.screen(candidate, screening), symptom);
  };
}

Header header_for(Runner& runner) {
  const std::string& version = runner.release().version;
  return {.target = runner.target().framework, .versions = version.substr(0, version.find('+'))};
}

Finding unconfirmed(Runner& runner, const Suspect& suspect, const std::string& reason) {
  const TargetFile& target = runner.target();
  const LeakKind kind = suspect.symptom.is_garbage() ? LeakKind::Collectable : LeakKind::Unbounded;
  Finding finding = finding_for(suspect.symptom, kind, suspect.step);
  finding.status = Finding::Status::Unconfirmed;
  finding.signature = signature_by_forms(target, suspect.symptom, kind, telling_forms(target, suspect.step));
  finding.reason = reason;
  finding.set_repro(header_for(runner), print_repro(target, suspect.step));
  return finding;
}

std::vector<Finding> confirm(Runner& runner, const Suspect& suspect, const Mutes& mutes) {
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
  Diagnosis diagnosis = diagnose(runner, script, suspect.symptom);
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

  Finding common = finding_for(diagnosis.symptom, diagnosis.kind, step);
  common.reason = diagnosis.remark;
  if (diagnosis.result != Confirmed) common.status = diagnosis.result == Filling ? Finding::Status::Filling : Finding::Status::Unconfirmed;
  const FormSet forms = telling_forms(target, step);
  std::vector<Finding> findings;
  if (target.extends && !target.is_built_in && diagnosis.result != Filling) {
    const Diagnosis of_base = take_leaks_of_base(target, suspect, diagnosis);
    for (const Sighting::Cause& cause : causes_of(target, of_base, forms, Naming::AsOfFramework)) {
      if (of_base.result == Confirmed) findings.push_back({Finding::Status::OfBase, cause.signature});
    }
    if (diagnosis.result == Acquitted) return findings;
  }
  const Sighting sighting{causes_of(target, diagnosis, forms, Naming::AsOwn), former_signatures(runner, suspect.step, diagnosis, mutes)};
  for (Finding& finding : findings_of(sighting, common, mutes)) {
    finding.set_repro(header_for(runner), script.text);
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace leakloop::steps
