// Invariant 9: an op holds only what backward needs, and only until backward has run.

#include "properties/invariants/invariants.h"

namespace leakloop {
namespace {

/// Enough for a graph to be carried into the next iteration.
constexpr int kIterationsForWaste = 2;

}  // namespace

Breach check_waste(const loop::Program& program, Target& target, const Plan& plan) {
  const Trace trace = target.run(program, {.iterations = std::min(plan.iterations, kIterationsForWaste),
                                           .budget = plan.budget,
                                           .rules = plan.rules,
                                           .audit_waste = true});
  if (!trace.waste) return std::nullopt;
  const auto& [sample, waste] = *trace.waste;
  return Violation{Invariant::Waste, false, sample, waste.cause(), waste.cause(), waste};
}

}  // namespace leakloop
