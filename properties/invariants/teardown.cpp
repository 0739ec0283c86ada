// Invariant 3: with all variables dropped, nothing is left but the cycles that the model predicts.

#include "properties/invariants/invariants.h"

namespace leakloop {

Breach check_teardown(const Evidence& evidence) {
  // Once the runs have parted, the model's cycles say nothing about the target's, unless there are none.
  const bool leaves_nothing = evidence.model.teardown == Figures{} && !evidence.model.exhausted &&
                              !evidence.target.exhausted && !evidence.target.error;
  if (!evidence.ran_alike() && !leaves_nothing) return std::nullopt;
  const Figures& expected = evidence.model.teardown;
  const Figures& actual = evidence.target.teardown;
  if (actual == expected) return std::nullopt;
  return Violation{Invariant::Teardown, actual.exceeds(expected), Plan::kTeardown,
                   fmt::format("with all variables dropped, the target holds {} than the model",
                               describe_difference(actual, expected))};
}

}  // namespace leakloop
