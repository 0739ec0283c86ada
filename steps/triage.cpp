#include "steps/triage.h"

#include <algorithm>

#include "properties/plumbing/stopwatch.h"
#include "steps/printer.h"

namespace leakloop::steps {
namespace {

/// A step is given up after this many of its causes.
constexpr int kMaxCausesInAStep = 6;
/// Known forms may meet a new cause too, so their steps are shrunk again at intervals that grow by this
/// factor.
constexpr double kRelearningGrowth = 1.5;

/// Note [Audits]
/// Screening passes a step as soon as one run adds nothing, which a leak on one call in ten, or a list that
/// is enlarged now and then, soon does. But such a step leaves survivors, as one that fills a cache does too.
/// A form whose steps keep doing so gets a longer look in a fresh process. Audits get one part in
/// `kAuditShare` of a campaign's work, and a start that is enough for a small target. A campaign
/// around examples may have only seconds, so it first tries the usual operands, and its start is one
/// audit of each example.
constexpr double kAuditGrowth = 2;
constexpr std::int64_t kAuditShare = 10, kFirstAuditCredit = 3'000'000, kWorkOfAFork = 100'000;
constexpr double kMaxAuditShrinkingSeconds = 20;

/// This stays in a suspect's file only if the campaign ends before the suspect is judged.
constexpr const char* kStopped = "leakloop was stopped before it could confirm this";

/// Whether the operands have each of the trigger's traits, and other numbers than their examples' where it
/// has.
bool may_set_off(const Variations& operands, const Variations& trigger) {
  return std::ranges::equal(operands, trigger, [](const Variation& own, const Variation& wanted) {
    return std::ranges::includes(own.traits, wanted.traits) && (!wanted.numbers || own.numbers) &&
           (!wanted.grows() || own.grows());
  });
}

bool may_set_off(const Step& step, const Trigger& trigger) {
  const Trigger own = trigger_of(step);
  return std::ranges::all_of(trigger, [&](const auto& wanted) {
    return std::ranges::any_of(own, [&](const auto& each) {
      return each.first == wanted.first && may_set_off(each.second, wanted.second);
    });
  });
}

/// The step with its examples' traits and numbers wherever the trigger has others.
Step without_trigger(Step step, const Trigger& trigger) {
  for (const Place& place : places(step)) {
    for (const auto& [form, wanted] : trigger) {
      if (place->form != form || !may_set_off(place->operands, wanted)) continue;
      const bool has_numbers =
          std::ranges::any_of(wanted, [](const Variation& each) { return each.numbers.has_value(); });
      for (std::size_t index = 0; index < wanted.size(); ++index) {
        Variation& own = place->operands[index];
        if (has_numbers) own.numbers.reset();
        for (const auto& [trait, value] : wanted[index].traits) own.traits.erase(trait);
      }
    }
  }
  return step;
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

/// One bad pointer crashes whichever kernel reads it first, so the outer frames of a crash do not tell its
/// cause. Its innermost frame and its special forms do.
std::pair<Symptom, FormSet> place_of_fault(const TargetFile& target, const Suspect& suspect) {
  const std::string& text = suspect.symptom.text;
  const std::size_t place = std::min(text.find(kBeforeNativePlace), text.size());
  FormSet forms = forms_of(suspect.step);
  std::erase_if(forms, [&](int form) { return target.forms[form].is_basic; });
  if (place == text.size() || forms.empty()) return {suspect.symptom, forms};
  return {{suspect.symptom.kind, text.substr(place, text.find(" < ") - place)}, forms};
}

/// What a shrunk step does, without its names and guards, which shrinking leaves as it finds them.
std::vector<int> outline_of(Step step) {
  std::vector<int> outline{step.region ? step.region->form : -1};
  if (step.region) std::ranges::copy(step.region->choices, std::back_inserter(outline));
  for (const Place& place : places(step)) {
    outline.insert(outline.end(), {place->form, place->first == place->second, place->function_raises});
    std::ranges::copy(place->choices, std::back_inserter(outline));
    for (const Variation& operand : place->operands) {
      outline.push_back(operand.grows() ? -1 : static_cast<int>(operand.numbers.value_or(Numbers()).size()));
      for (const Number number : operand.numbers.value_or(Numbers()))
        outline.push_back(static_cast<int>(number.value));
      for (const auto& [trait, value] : operand.traits)
        outline.push_back(static_cast<int>(std::hash<std::string>()(trait + value)));
    }
  }
  return outline;
}

}  // namespace

bool Triage::Schedule::is_due(double growth) {
  if (++meetings < next) return false;
  next = static_cast<int>(growth * meetings) + 1;
  return true;
}

Triage::Triage(Runner& runner, const Mutes& mutes, Listener listener)
    : runner_(runner),
      target_(runner.target()),
      mutes_(mutes),
      listener_(std::move(listener)),
      audits_(target_.forms.size()) {}

void Triage::allow_audits() {
  if (std::exchange(may_audit_, true)) return;
  for (const auto& [form, example] : std::exchange(examples_, {})) look_longer(example.first, example.second);
  if (!target_.has_own_operands()) audit_credit_ += kFirstAuditCredit;
}

void Triage::examine(Step step, Outcome outcome) {
  audit_credit_ += outcome.work() / kAuditShare;
  if (!may_audit_ && trigger_of(step).empty() && !outcome.runs.empty() && symptoms_of(outcome).empty()) {
    for (const int form : forms_of(step)) {
      if (target_.forms[form].is_own) examples_.insert_or_assign(form, std::pair(step, outcome));
    }
  }
  std::set<Symptom> passed_over;
  for (int causes = 0; causes < kMaxCausesInAStep && !step.body.empty(); ++causes) {
    std::vector<Symptom> symptoms = symptoms_of(outcome);
    if (symptoms.empty() && outcome.has_survivors()) audit(step, outcome);
    std::erase_if(symptoms, [&](const Symptom& symptom) {
      const auto fault = faults_.find(symptom);
      return passed_over.contains(symptom) ||
             (fault != faults_.end() && !fault->second.is_due(kRelearningGrowth));
    });
    if (symptoms.empty()) return;
    const Symptom symptom = symptoms.front();

    Known* known = find_known(step, symptom);
    const bool is_trusted = known != nullptr && (symptom.kind == Symptom::Kind::Hang ||
                                                 !known->relearning.is_due(kRelearningGrowth));
    // What a buffered file leaves for a while could hide a leak beside it from screening.
    if (is_trusted && known->is_harmless) audit(step, outcome);
    const std::optional<Known> cause =
        is_trusted ? *known : learn({step, symptom, pinned_to(runner_, symptom)});
    if (!cause) {
      if (symptom.is_leak()) audit(step, outcome);
      passed_over.insert(symptom);
      continue;
    }
    step = cause->trigger.empty() ? without_culprit(target_, std::move(step), cause->forms)
                                  : without_trigger(std::move(step), cause->trigger);
    outcome = runner_.screen(step);
    if (is_trusted && !cause->is_harmless && cause->trigger.empty() && !shows(outcome, symptom))
      listener_.known(cause->forms);
  }
}

Triage::Known* Triage::find_known(const Step& step, const Symptom& symptom) {
  const FormSet forms = forms_of(step);
  const auto found = std::ranges::find_if(known_, [&](const Known& each) {
    return each.symptom == symptom && std::ranges::includes(forms, each.forms) &&
           may_set_off(step, each.trigger);
  });
  return found != known_.end() ? &*found : nullptr;
}

std::optional<Triage::Known> Triage::learn(Suspect suspect) {
  const Symptom& symptom = suspect.symptom;
  listener_.suspected(unconfirmed(runner_, suspect, kStopped));
  // The step may only have filled a cache, or met an earlier step's damage.
  if (symptom.kind != Symptom::Kind::Hang && !shows(runner_.screen(suspect.step), symptom)) {
    listener_.concluded({});
    return std::nullopt;
  }
  suspect.step = drop_statements(target_, std::move(suspect.step), suspect.holds);
  FormSet forms = signature_forms(target_, suspect.step);
  suspect.step = shrink(target_, std::move(suspect.step), suspect.holds);
  if (symptom.is_leak() && !shows(runner_.screen(suspect.step), symptom)) {
    // Shrinking has used something up in the shared process, and may have stopped short for that.
    runner_.renew();
    suspect.step = shrink(target_, std::move(suspect.step), pinned_to(runner_, symptom));
  }
  suspect.holds = pinned_to(runner_, symptom);
  const bool is_real = conclude(suspect);
  const Trigger trigger = trigger_of(suspect.step);
  for (const FormSet& each : {forms, signature_forms(target_, suspect.step)}) {
    const auto is_same = [&](const Known& known) {
      return known.symptom == symptom && known.forms == each && known.trigger == trigger;
    };
    if (symptom.text.empty() && std::ranges::none_of(known_, is_same))
      known_.push_back({symptom, each, trigger, !is_real});
  }
  if (is_real && trigger.empty()) listener_.known(forms);
  if (is_real && !symptom.text.empty()) faults_.try_emplace(symptom);
  return Known{symptom, forms, trigger};
}

/// Returns whether the step has a bug.
bool Triage::conclude(const Suspect& suspect) {
  const auto [entry, is_new] =
      concluded_.try_emplace({suspect.symptom, print_input(target_, suspect.step)}, true);
  const bool is_known_fault =
      faults_.contains(suspect.symptom) || places_of_faults_.contains(place_of_fault(target_, suspect));
  // A framework makes small garbage all the time, which is no bug even in its own campaigns.
  const bool is_garbage_of_base =
      suspect.symptom.kind == Symptom::Kind::OtherGarbage && target_.extends &&
      std::ranges::none_of(forms_of(suspect.step), [&](int form) { return target_.forms[form].is_own; });
  const std::pair outline(suspect.symptom, outline_of(suspect.step));
  std::vector<Finding> findings;
  if (is_new && !is_known_fault && !is_garbage_of_base && !confirmed_outlines_.contains(outline)) {
    listener_.suspected(unconfirmed(runner_, suspect, kStopped));
    findings = confirm(runner_, suspect, mutes_, reported_);
    entry->second = !findings.empty() && findings[0].status != Finding::Status::Filling;
    for (const Finding& finding : findings) {
      if (finding.status == Finding::Status::Unconfirmed || finding.status == Finding::Status::Filling)
        continue;
      confirmed_outlines_.insert(outline);
      if (finding.status != Finding::Status::OfBase) reported_.insert(finding.signature);
    }
    if (entry->second && !suspect.symptom.text.empty())
      places_of_faults_.insert(place_of_fault(target_, suspect));
  }
  listener_.concluded(findings);
  return entry->second;
}

void Triage::audit(const Step& step, const Outcome& screened) {
  if (!may_audit_ || audit_credit_ <= 0 || runner_.seconds_left() <= 0) return;
  const auto is_due = [&](int form) { return audits_[form].is_due(kAuditGrowth); };
  if (std::ranges::count_if(signature_forms(target_, step), is_due) > 0) look_longer(step, screened);
}

void Triage::look_longer(const Step& step, const Outcome& screened) {
  const auto measure = [this, screened](const Step& candidate, Length length) {
    Outcome outcome = runner_.run(lengthened(target_, {print_repro(target_, candidate)}, length, screened));
    audit_credit_ -= kWorkOfAFork + outcome.work();
    return outcome;
  };
  const Outcome outcome = measure(step, Length::Medium);
  const std::vector<Symptom> symptoms = symptoms_of(outcome);
  const auto leak = std::ranges::find_if(symptoms, [&](const Symptom& symptom) {
    const Known* known = find_known(step, symptom);
    return symptom.is_leak() && (known == nullptr || known->is_harmless);
  });
  if (leak == symptoms.end()) return;

  Suspect suspect{step, *leak, {}, outcome.runs.back().calls};
  suspect.holds = [&, stopwatch = Stopwatch()](const Step& candidate) {
    return stopwatch.seconds() < kMaxAuditShrinkingSeconds &&
           shows(measure(candidate, Length::Medium), *leak) && shows(measure(candidate, Length::Long), *leak);
  };
  listener_.suspected(unconfirmed(runner_, suspect, kStopped));
  if (!shows(measure(step, Length::Long), *leak)) return listener_.concluded({});
  suspect.step = shrink(target_, step, suspect.holds);
  if (conclude(suspect))
    known_.push_back({*leak, signature_forms(target_, suspect.step), trigger_of(suspect.step)});
}

}  // namespace leakloop::steps
