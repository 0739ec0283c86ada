#pragma once

#include "properties/targets/ownership_probe.h"

namespace leakloop {

/// The engine as a machine that shows a probe each tensor which the loop hands to it.
std::unique_ptr<loop::Machine> make_probed_machine(engine::Context& context, loop::Heap& heap,
                                                   OwnershipProbe& probe);

}  // namespace leakloop
