#pragma once

#include "properties/targets/target.h"

namespace leakloop {

/// Makes a machine with nothing allocated. Its tensors are objects of `heap`.
using MachineFactory = std::function<std::unique_ptr<loop::Machine>(loop::Heap& heap)>;

/// Any engine as a target, with a new machine for each run. docs/embedding.md says what a machine must do.
std::unique_ptr<Target> machine_target(std::string name, MachineFactory factory);

}  // namespace leakloop
