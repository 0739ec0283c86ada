#pragma once

#include "engine/core/context.h"
#include "properties/loop/machine.h"

namespace leakloop {

/// Lets the interpreter drive an engine context.
std::unique_ptr<loop::Machine> make_engine_machine(engine::Context& context, loop::Heap& heap);

}  // namespace leakloop
