#include "steps/triage.h"

#include <algorithm>

#include "properties/corpus/entry.h"
#include "properties/plumbing/stopwatch.h"
#include "steps/printer.h"
#include "steps/shrink.h"

namespace leakloop::steps {
namespace {

/// A step is given up after this many of its causes.
constexpr int kMaxCausesInAStep = 6;
/// A cause that its signature identifies is shrunk again at one meeting in this many, to learn which forms
/// lead to it.
constexpr int kRelearningShare = 4;
/// Forms whose leak has failed to be confirmed this often only fill a cache, and are then treated as known.
/// Once is enough for a costly step.
constexpr int kMaxUnconfirmed = 3;
/// Shrinking stops where it is after this long. Only hangs and compilers take it there.
constexpr double kMaxShrinkingSeconds = 15;

/// A cure that makes other statements raise has only kept the step from happening.
bool is_cured_by(Runner& runner, const Form& cure, const Step& step, const Outcome& plain) {
  // Within a region of the same kind, a cure would only take that region's place.
  if (!cure.why_skipped.empty() || step.region) return false;
  const Outcome cured = runner.screen(step, &cure);
  return !cured.runs.empty() && cured.error.empty() &&
         std::ranges::none_of(symptoms_of(cured), &Symptom::is_leak) &&
         std::ranges::equal(plain.statements, cured.statements, {}, &StatementResult::flags,
                            &StatementResult::flags);
}

/// The step without the one of these forms that is least likely to be innocent.
Step without_culprit(const TargetFile& target, Step step, const FormSet& forms) {
  if (step.region && forms.contains(step.region->form)) return {std::move(step.body)};
  const int culprit = std::ranges::min(forms, {}, [&](int number) {
    const Form& form = target.forms[number];
    return std::tuple(form.is_basic, !form.makes.empty(), form.weight);
  });
  for (std::size_t index = places(step).size(); index-- > 0;) {
    if (const Place place = places(step)[index]; place->form == culprit) place.unwrap();
  }
  repair(target, step);
  return step;
}

FormSet special_forms(const TargetFile& target, FormSet forms) {
  std::erase_if(forms, [&](int form) { return target.forms[form].is_basic; });
  return forms;
}

/// One bad pointer crashes whichever kernel reads it first, so the outer frames of a crash do not tell its
/// cause.
Symptom innermost_part(const Symptom& symptom) {
  const std::size_t place = symptom.text.find(kBeforeNativePlace);
  if (place == std::string::npos) return symptom;
  return {symptom.kind, symptom.text.substr(place, symptom.text.find(" < ") - place)};
}

/// A shrunk step on its way to being a finding.
struct Suspect {
  Step step;
  Symptom symptom;
  const Form* cure = nullptr;
  bool is_of_base = false;
};

Test pinned_to(const Symptom& symptom, const std::function<Outcome(const Step&)>& run) {
  return [symptom, run, stopwatch = Stopwatch()](const Step& candidate) {
    return stopwatch.seconds() < kMaxShrinkingSeconds && shows(run(candidate), symptom);
  };
}

Suspect suspect_from(Runner& runner, Step shrunk, const Symptom& symptom) {
  const TargetFile& target = runner.target();
  Suspect suspect{std::move(shrunk), symptom};
  if (symptom.is_leak() && !target.cures.empty()) {
    const Outcome plain = runner.screen(suspect.step);
    const auto cure = std::ranges::find_if(
        target.cures, [&](const Form& each) { return is_cured_by(runner, each, suspect.step, plain); });
    if (cure != target.cures.end()) suspect.cure = &*cure;
  }
  const FormSet forms = forms_of(suspect.step);
  const auto has = [&](const auto& is_wanted) {
    return std::ranges::any_of(forms, [&](int form) { return is_wanted(target.forms[form]); });
  };
  // A cure of the base target points to that target only if one of its special forms is needed too.
  if (suspect.cure != nullptr && !suspect.cure->is_own &&
      !has([](const Form& form) { return !form.is_own && !form.is_basic; }))
    suspect.cure = nullptr;
  suspect.is_of_base = !has([](const Form& form) { return form.is_own; }) ||
                       (suspect.cure != nullptr && !suspect.cure->is_own);
  return suspect;
}

std::optional<Finding> confirm(Runner& runner, const Suspect& suspect) {
  const TargetFile& target = runner.target();
  const Symptom& symptom = suspect.symptom;
  const Step repro = without_needless_guards(
      suspect.step, pinned_to(symptom, [&](const Step& step) { return runner.screen(step); }));
  const Runner::Script script{print_script(target, repro)};
  Outcome outcome = runner.run(script);
  // A slow step may not get through all its runs in time, which is no hang.
  if (outcome.hung) outcome = runner.run({.text = script.text, .runs = 8, .seconds = script.seconds / 2});
  if (!shows(outcome, symptom)) return std::nullopt;
  const LeakKind kind = symptom.is_leak() ? kind_of(symptom, outcome) : LeakKind::Unbounded;
  const std::string signature = suspect.cure != nullptr
                                    ? signature_of(symptom, kind, *suspect.cure)
                                    : signature_of(target, symptom, kind, telling_forms(target, repro));
  return Finding{signature, symptom.is_leak() ? Verdict::Leak : Verdict::Fault, count_statements(repro),
                 with_header(runner, signature, script.text), suspect.is_of_base};
}

}  // namespace

std::string with_header(Runner& runner, const std::string& signature, const std::string& script) {
  const std::string& version = runner.release().version;
  return format_header({.signature = signature,
                        .target = runner.target().framework,
                        .versions = version.substr(0, version.find('+'))}) +
         script;
}

std::optional<Finding> make_finding(Runner& runner, const Step& step, const Symptom& symptom) {
  const Test holds = pinned_to(symptom, [&](const Step& candidate) { return runner.screen(candidate); });
  return confirm(runner, suspect_from(runner, shrink(runner.target(), step, holds), symptom));
}

Triage::Triage(Runner& runner, const std::vector<std::string>& muted, Listener listener)
    : runner_(runner), target_(runner.target()), listener_(std::move(listener)) {
  for (const std::string& signature : muted) {
    const std::optional<SignedLeak> leak = read_signature(target_, signature);
    if (!leak) continue;
    known_.push_back({leak->symptom, leak->forms, signature});
    if (FormSet special = special_forms(target_, leak->forms); !special.empty())
      identities_.emplace(leak->symptom, nullptr, std::move(special), false);
  }
}

Outcome Triage::screen(const Step& step) {
  listener_.running();
  return runner_.screen(step);
}

void Triage::examine(Step step, Outcome outcome) {
  for (int causes = 0; causes < kMaxCausesInAStep && !step.body.empty(); ++causes) {
    std::vector<Symptom> symptoms = symptoms_of(outcome);
    std::erase_if(symptoms, [&](const Symptom& symptom) { return !is_worth_shrinking(symptom, nullptr); });
    if (symptoms.empty()) return;
    const Symptom& symptom = symptoms.front();
    if (take_out_known_leak(step, outcome, symptom)) continue;
    if (has_known_cure(step, outcome, symptom)) return;
    const std::optional<FormSet> forms = learn(step, symptom);
    if (!forms) return;
    step = without_culprit(target_, std::move(step), *forms);
    outcome = screen(step);
  }
}

bool Triage::is_worth_shrinking(const Symptom& symptom, const Form* cure) {
  const auto met = meetings_.find({symptom, cure});
  return met == meetings_.end() || ++met->second % kRelearningShare == 0;
}

bool Triage::take_out_known_leak(Step& step, Outcome& outcome, const Symptom& symptom) {
  const FormSet forms = forms_of(step);
  const auto known = std::ranges::find_if(known_, [&](const Known& each) {
    return each.symptom == symptom && std::ranges::includes(forms, each.forms);
  });
  if (known == known_.end()) return false;
  step = without_culprit(target_, std::move(step), known->forms);
  outcome = screen(step);
  if (shows(outcome, symptom)) return true;
  listener_.known(known->forms);
  if (!known->unannounced.empty()) listener_.finding({std::exchange(known->unannounced, "")});
  return true;
}

bool Triage::has_known_cure(const Step& step, const Outcome& outcome, const Symptom& symptom) {
  const auto is_known = [&](const Form& cure) { return meetings_.contains({symptom, &cure}); };
  const auto cures = [&](const Form& cure) { return is_cured_by(runner_, cure, step, outcome); };
  const auto known =
      std::ranges::find_if(target_.cures, [&](const Form& cure) { return is_known(cure) && cures(cure); });
  // A finding is signed by the first cure that works, so an earlier one that is not known yet has its turn.
  return known != target_.cures.end() &&
         std::none_of(target_.cures.begin(), known,
                      [&](const Form& cure) { return !is_known(cure) && cures(cure); }) &&
         !is_worth_shrinking(symptom, &*known);
}

std::optional<FormSet> Triage::learn(const Step& step, const Symptom& symptom) {
  const Test holds = pinned_to(symptom, [&](const Step& candidate) { return screen(candidate); });
  // The step may only have filled a cache, or met an earlier step's damage.
  const Outcome again = screen(step);
  if (!shows(again, symptom)) return std::nullopt;
  const Step smaller = drop_statements(target_, step, holds);
  FormSet forms = telling_forms(target_, smaller);
  Step smallest = shrink(target_, smaller, holds);
  // If shrinking has changed the shared process so that the symptom is gone, every cure would seem to work.
  if (!shows(screen(smallest), symptom)) {
    runner_.renew();
    return std::nullopt;
  }
  const Suspect suspect = suspect_from(runner_, std::move(smallest), symptom);
  const FormSet simplest = telling_forms(target_, suspect.step);

  const FormSet special = special_forms(target_, simplest);
  std::vector<Identity> identities;
  if (suspect.cure != nullptr || !symptom.text.empty())
    identities.emplace_back(symptom, suspect.cure, FormSet(), suspect.is_of_base);
  if (suspect.cure == nullptr && !special.empty())
    identities.emplace_back(innermost_part(symptom), nullptr, special, suspect.is_of_base);
  const bool is_known =
      std::ranges::any_of(identities, [&](const Identity& each) { return identities_.contains(each); }) ||
      std::ranges::any_of(known_, [&](const Known& each) {
        return each.symptom == symptom && std::ranges::includes(simplest, each.forms);
      });
  if (!is_known) {
    listener_.running();
    const std::optional<Finding> finding = confirm(runner_, suspect);
    if (finding) {
      listener_.finding(*finding);
      identities_.insert(identities.begin(), identities.end());
    } else if (++unconfirmed_[simplest] < kMaxUnconfirmed && again.work() < 100 * kUsualWork) {
      if (suspect.step.body.size() == 1) runner_.renew();
      return forms;
    }
    // In a target that extends another, a cure does not say whose finding it is.
    const bool is_identified = suspect.cure != nullptr ? suspect.cure->is_own : !symptom.text.empty();
    if (finding && is_identified) meetings_.try_emplace({symptom, suspect.cure});
    if (suspect.cure == nullptr && symptom.text.empty()) known_.push_back({symptom, simplest});
  }
  listener_.known(forms);
  return forms;
}

}  // namespace leakloop::steps
