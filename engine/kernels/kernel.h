#pragma once

#include <variant>

#include "engine/kernels/generate.h"
#include "engine/kernels/map.h"
#include "engine/kernels/reduce.h"
#include "engine/kernels/rows.h"
#include "engine/kernels/windows.h"

namespace leakloop::engine::kernels {

/// Every kernel that a device can be asked to run.
struct Kernel {
  std::variant<Map, Generate, Reduce, IntegerProduct, Rows, Unfold, Fold, Pool> body;
};

}  // namespace leakloop::engine::kernels
