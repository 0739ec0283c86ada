#include "fuzz/campaign/health.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace leakloop::fuzz {
namespace {

constexpr std::int64_t kAttemptsForCertainty = 1000;
constexpr std::int64_t kAttemptsOfAForm = 100;
constexpr std::size_t kMaxFormsNamed = 20;

[[noreturn]] void fail_for(std::string message, std::vector<StepForm> forms) {
  forms.resize(std::min(forms.size(), kMaxFormsNamed));
  for (const StepForm& form : forms)
    message += fmt::format("\n  {}: {}", form.name, form.error.empty() ? "it was never reached" : form.error);
  throw std::runtime_error(message);
}

}  // namespace

void require_working_target(const Progress& progress, Stage stage) {
  const bool has_ended = stage == Stage::Ended;
  if (2 * progress.unmeasured > progress.loops && (has_ended || progress.loops >= kAttemptsForCertainty)) {
    throw std::runtime_error(fmt::format("{} of {} loops could not be measured: {}", progress.unmeasured,
                                         progress.loops, progress.measuring_failure));
  }
  std::vector<StepForm> own;
  std::ranges::copy_if(progress.step_forms, std::back_inserter(own),
                       [](const StepForm& form) { return form.is_own; });
  // A run of a loop or two on a target with both kinds may end before its first step.
  if (progress.steps == 0) return;
  const bool has_any_run =
      std::ranges::any_of(own, [](const StepForm& form) { return form.has_run() && !form.is_tensor; });
  std::int64_t attempts = 0;
  for (const StepForm& form : own) attempts += form.counts.emitted;
  const bool are_all_skipped =
      std::ranges::all_of(own, [](const StepForm& form) { return form.is_skipped || form.is_tensor; });
  std::erase_if(own, std::mem_fn(&StepForm::has_run));
  if (!has_any_run && (has_ended || attempts >= kAttemptsForCertainty || are_all_skipped))
    fail_for("none of the target file's own forms has ever run:", own);

  // The other forms are still worth searching, so one that is dead does not stop a campaign.
  std::erase_if(own, [&](const StepForm& form) {
    return !form.must_run || !(has_ended || form.is_skipped || form.counts.raised >= kAttemptsOfAForm);
  });
  if (stage != Stage::Running && !own.empty())
    fail_for(
        "these forms have never run, so they were not tested; one that is meant to raise needs `raises = "
        "true`:",
        own);
}

}  // namespace leakloop::fuzz
