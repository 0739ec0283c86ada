#pragma once

#include "engine/core/context.h"
#include "properties/loop/machine.h"
#include "properties/targets/ownership_probe.h"

namespace leakloop {

/// Lets the interpreter drive an engine context.
std::unique_ptr<loop::Machine> make_engine_machine(engine::Context& context, loop::Heap& heap);
/// The same, with a probe that is shown what the loop does to each tensor.
std::unique_ptr<loop::Machine> make_probed_machine(engine::Context& context, loop::Heap& heap,
                                                   OwnershipProbe& probe);

}  // namespace leakloop
