#pragma once

#include "properties/model/horizon.h"
#include "properties/targets/target.h"

namespace leakloop::model {

struct Prediction {
  Trace trace;
  std::optional<Course> course;  ///< empty if the loop raises, or the budget ran out first
};

/// Runs the model until it knows how the loop goes on, or the budget ends. Throws Refusal.
Prediction predict(const loop::Program& program, const loop::Budget& budget,
                   std::optional<std::size_t> draw_heap_at = {});

/// Runs the model for exactly the plan's iterations, as a target is run.
Trace rehearse(const loop::Program& program, const Plan& plan);

}  // namespace leakloop::model
