#pragma once

#include "properties/check/check.h"

namespace leakloop {

/// What the loop does on PyTorch, as the model predicts and the engine measures it under PyTorch's rules. The
/// invariants are still checked under the engine's, and a bug there is reported instead.
Report check_for_pytorch(const loop::Program& program, Target& engine, const CheckOptions& options);

}  // namespace leakloop
