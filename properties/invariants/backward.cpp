// Invariant 5: backward frees the saved tensors of the nodes that it ran, unless the graph is retained.

#include "properties/invariants/invariants.h"

namespace leakloop {

Breach check_backward(const Evidence& evidence) {
  const std::size_t common = evidence.common_samples();
  std::int64_t excess_before = 0;
  for (std::size_t i = 0; i < common; ++i) {
    const Sample& expected = evidence.model.samples[i];
    const Sample& actual = evidence.target.samples[i];
    if (expected.live.exceeds(actual.live)) break;  // what follows a loss is no evidence
    const std::int64_t excess = actual.live.saved - expected.live.saved;
    // Where nodes are in excess as well, more has gone wrong than this.
    if (actual.ran_backward && excess > excess_before && actual.live.nodes == expected.live.nodes) {
      return Violation{Invariant::Backward, true, i,
                       fmt::format("after backward, the target holds {} than the model",
                                   describe_difference(actual.live, expected.live))};
    }
    excess_before = std::max<std::int64_t>(excess, 0);
  }
  return std::nullopt;
}

}  // namespace leakloop
