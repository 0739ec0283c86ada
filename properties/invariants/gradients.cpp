// Invariant 8: gradients match finite differences, so that a target cannot pass by freeing what it needs.

#include <cmath>

#include "properties/invariants/invariants.h"

namespace leakloop {
namespace {

/// Enough for a graph to be carried into the next iteration, and on from there.
constexpr int kDifferencedIterations = 3;

}  // namespace

Breach check_gradients(const loop::Program& program, Target& target, const Plan& plan) {
  const Trace trace = target.run(program, {.iterations = std::min(plan.iterations, kDifferencedIterations),
                                           .budget = plan.budget,
                                           .audit_gradients = true});
  for (const Slope& slope : trace.slopes) {
    // An op that overflowed, or left its domain, has no slope to compare.
    const double gap = std::abs(slope.computed - slope.differenced);
    if (!std::isfinite(gap + slope.uncertainty) || gap <= slope.uncertainty) continue;
    return Violation{
        Invariant::Gradients, false, slope.sample,
        fmt::format("the gradient of {} predicts a change of {:.4g}, and finite differences give "
                    "{:.4g}, to within {:.2g}",
                    name_of(slope.op), slope.computed, slope.differenced, slope.uncertainty),
        fmt::format("a wrong gradient of {}", name_of(slope.op))};
  }
  return std::nullopt;
}

}  // namespace leakloop
