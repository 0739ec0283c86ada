#pragma once

#include "properties/model/horizon.h"
#include "properties/trace/plan.h"

namespace leakloop::model {

/// Runs the model until it knows how the loop goes on, or the budget ends. Throws Refusal.
Prediction predict(const loop::Program& program, const loop::Budget& budget,
                   std::optional<std::size_t> draw_heap_at = {}, Rules rules = Rules::Engine);

/// Runs the model for exactly the plan's iterations, as a target is run.
Trace run_on_model(const loop::Program& program, const Plan& plan);
[[deprecated("renamed to run_on_model")]] inline Trace rehearse(const loop::Program& program,
                                                                const Plan& plan) {
  return run_on_model(program, plan);
}

}  // namespace leakloop::model
