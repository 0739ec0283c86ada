#pragma once

#include "properties/check/check.h"

namespace leakloop {

/// Gives the verdict for a target that has ownership rules of its own, and is seen only from outside. Its
/// figures need not equal the model's; but where the model is steady, they must not grow. `report` has the
/// prediction.
void judge_from_outside(const loop::Program& program, Target& target, Plan plan, Report& report);

}  // namespace leakloop
