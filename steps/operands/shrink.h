#pragma once

#include <functional>

#include "steps/operands/operand.h"

namespace leakloop::steps {

/// Takes the operands back towards their examples, for as long as `accept` agrees. What is left of their
/// differences is the trigger of a finding. A number ends as near to its example's as a bisection gets.
void return_to_example(Arguments arguments, const std::function<bool(const Variations&)>& accept);

}  // namespace leakloop::steps
