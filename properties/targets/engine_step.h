#pragma once

// For C++ code on the engine, which is no loop and so has no model to compare with.

#include <functional>
#include <optional>
#include <string>

#include "engine/core/context.h"

namespace leakloop {

constexpr int kStepWindow = 12;

/// Calls `step` for three windows, and reports if bytes, nodes or hooks rose through both of the last two. A
/// window must be a multiple of any period that the step has, and longer than any history that it keeps.
std::optional<std::string> find_step_growth(engine::Context& context, const std::function<void()>& step,
                                            int window = kStepWindow);

}  // namespace leakloop
