#pragma once

#include "properties/trace/plan.h"
#include "properties/trace/trace.h"

namespace leakloop::model {

/// What a loop does if it never ends.
struct Course {
  enum class Growth : std::uint8_t { None, Linear, Faster };
  Growth growth = Growth::None;
  int period = 1;   ///< of the figures
  int cycle = 1;    ///< of the loop's decisions as well; a multiple of `period`
  int settled = 0;  ///< the iteration from which it is known to keep this course
};

/// What the reference model says of a loop.
struct Prediction {
  Trace trace;
  std::optional<Course> course;  ///< empty if the loop raises, or the budget ran out first
  Rules rules = Rules::Engine;
};

}  // namespace leakloop::model
