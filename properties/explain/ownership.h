#pragma once

// Finds the ownership that went wrong when a target's heap differs from the model's.

#include <optional>

#include "properties/trace/trace.h"

namespace leakloop {

/// Why `heap` holds more than `reference` does.
Blame blame_excess(const loop::HeapGraph& heap, const loop::HeapGraph& reference);

/// Memory that is held against PyTorch's ownership rules, or by nothing at all.
std::optional<Blame> blame_unlawful(const loop::HeapGraph& heap);

}  // namespace leakloop
