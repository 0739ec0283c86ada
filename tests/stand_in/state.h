#pragma once

// What the stand-ins for the runtime and for cuBLAS share.

#include <string_view>

#include "cuda_runtime.h"
#include "ledger.h"

namespace stand_in {

/// Counts a call, and says whether it is the one that is to fail.
bool is_made_to_fail(const char* function);
/// Reports a broken rule unless `holds`, and returns `holds`.
bool require(bool holds, std::string_view rule);

/// Whether those bytes lie within one allocation.
bool is_on_device(const void* memory, std::size_t bytes);
bool is_stream(cudaStream_t stream);
void enqueue(cudaStream_t stream, std::function<void()> work);

}  // namespace stand_in
