// Invariant 4: `no_grad` and `detach` record no node and save no tensor.

#include "properties/invariants/invariants.h"

namespace leakloop {

Breach check_no_grad(const Evidence& evidence) {
  const std::vector<Sample>& samples = evidence.target.samples;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    if (samples[i].recorded_without_grad == 0) continue;
    return Violation{Invariant::NoGrad, true, i,
                     "the target recorded a node or saved a tensor under no_grad, or in detach",
                     stored_text(Cause::RecordsGraph)};
  }
  return std::nullopt;
}

}  // namespace leakloop
