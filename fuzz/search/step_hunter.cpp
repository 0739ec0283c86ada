#include "fuzz/search/step_hunter.h"

namespace leakloop::fuzz {

StepHunter::StepHunter(Hunter& hunter)
    : hunter_(hunter),
      target_(hunter.runner().target()),
      generator_(target_),
      triage_(hunter.runner(), hunter.hunt().muted,
              {.finding = [this](const steps::Finding& finding) { hunter_.announce(finding); },
               .known = [this](const steps::FormSet& forms) { generator_.avoid(forms); },
               .running = [this] { hunter_.report_shrinking(); }}) {
  const auto lacks = [](const steps::Form& form) { return !form.is_tensor || !form.why_skipped.empty(); };
  const steps::Form& tensor = *std::ranges::find_if(target_.forms, &steps::Form::is_tensor);
  if (std::ranges::all_of(target_.forms, lacks))
    throw std::runtime_error(
        fmt::format("{}: no entry of `tensors` can run: {}", tensor.place, tensor.why_skipped));
  for (const steps::Form& form : target_.forms) {
    hunter_.message().progress.step_forms.push_back({.name = form.name,
                                                     .error = form.why_skipped,
                                                     .is_own = form.is_own,
                                                     .is_tensor = form.is_tensor,
                                                     .is_skipped = !form.why_skipped.empty()});
  }
  hunter_.message().release = hunter.runner().name();
}

steps::Outcome StepHunter::examine(const steps::Step& step, bool with_features) {
  steps::Outcome outcome = with_features ? hunter_.runner().trace(step) : hunter_.runner().screen(step);
  count(outcome);
  if (!outcome.runs.empty()) generator_.note_work(step, outcome.work());
  if (!steps::symptoms_of(outcome).empty()) triage_.examine(step, outcome);
  return outcome;
}

void StepHunter::count(const steps::Outcome& outcome) {
  using Result = steps::StatementResult;
  Progress& progress = hunter_.message().progress;
  ++progress.loops;
  ++progress.steps;
  progress.raised += std::ranges::count(outcome.statements, Result::kRaised, &Result::flags) > 0 ? 1 : 0;
  if (!outcome.unmeasured.empty()) hunter_.count_unmeasured(outcome.unmeasured);
  for (const Result& statement : outcome.statements) {
    StepForm& form = progress.step_forms[statement.form];
    ++form.counts.emitted;
    form.counts.dropped += statement.flags == 0 ? 1 : 0;
    form.counts.raised += statement.flags == Result::kRaised ? 1 : 0;
    if (form.error.empty()) form.error = statement.error;
  }
}

void StepHunter::count_as_kept(const steps::Step& step) {
  for (const int form : steps::forms_of(step)) ++hunter_.message().progress.step_forms[form].counts.kept;
}

}  // namespace leakloop::fuzz
