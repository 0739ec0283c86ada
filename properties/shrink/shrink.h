#pragma once

#include "properties/check/check.h"

namespace leakloop {

/// The smallest loop that our passes can reach from `loop` with this signature. It does not raise unless
/// the finding needs that.
loop::Loop shrink(loop::Loop loop, const std::string& signature, Target& target, const CheckOptions& options);

}  // namespace leakloop
