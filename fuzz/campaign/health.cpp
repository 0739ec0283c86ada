#include "fuzz/campaign/health.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace leakloop::fuzz {
namespace {

constexpr std::int64_t kAttemptsForCertainty = 1000;
constexpr std::size_t kMaxFormsNamed = 20;

}  // namespace

void require_working_target(const Progress& progress, bool has_ended) {
  if (2 * progress.unmeasured > progress.loops && (has_ended || progress.loops >= kAttemptsForCertainty)) {
    throw std::runtime_error(fmt::format("{} of {} loops could not be measured: {}", progress.unmeasured,
                                         progress.loops, progress.measuring_failure));
  }
  std::vector<StepForm> own;
  std::ranges::copy_if(progress.step_forms, std::back_inserter(own),
                       [](const StepForm& form) { return form.is_own; });
  // A run of a loop or two on a target with both kinds may end before its first step.
  if (progress.steps == 0 ||
      std::ranges::any_of(own, [](const StepForm& form) { return form.has_run() && !form.is_tensor; }))
    return;
  std::int64_t attempts = 0;
  for (const StepForm& form : own) attempts += form.counts.emitted;
  if (!has_ended && attempts < kAttemptsForCertainty &&
      !std::ranges::all_of(own, [](const StepForm& form) { return form.is_skipped || form.is_tensor; }))
    return;

  std::string message = "none of the target file's own forms has ever run:";
  std::erase_if(own, std::mem_fn(&StepForm::has_run));
  own.resize(std::min(own.size(), kMaxFormsNamed));
  for (const StepForm& form : own)
    message += fmt::format("\n  {}: {}", form.name, form.error.empty() ? "it was never reached" : form.error);
  throw std::runtime_error(message);
}

}  // namespace leakloop::fuzz
