#pragma once

// A worker's Python describes waste in the form in which the worker passes it on to its driver.

#include "properties/plumbing/json.h"
#include "properties/trace/waste.h"

namespace leakloop {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Waste::Layer, name, saved_bytes, wasted_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Waste, kind, node, tensor, layout, requires_grad, bytes, beside,
                                   saved_bytes, wasted_bytes, measured_bytes, layers)

}  // namespace leakloop
