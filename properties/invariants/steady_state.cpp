// Invariant 1: where the model is steady, the target's figures do not grow.

#include "properties/invariants/invariants.h"

namespace leakloop {

Breach check_steady_state(const Evidence& evidence) {
  const std::optional<model::Course>& course = evidence.prediction.course;
  const std::vector<loop::Usage>& iterations = evidence.target.iterations;
  if (!course || course->growth != model::Course::Growth::None || !evidence.ran_alike()) {
    return std::nullopt;
  }
  const Figures& now = iterations.back().live;
  const Figures& before = iterations[iterations.size() - 1 - course->cycle].live;
  if (!now.exceeds(before)) return std::nullopt;
  return Violation{Invariant::SteadyState, true, Plan::kEnd,
                   fmt::format("the model is steady, but the target holds {} than one period earlier",
                               describe_difference(now, before))};
}

}  // namespace leakloop
