#pragma once

#include "properties/targets/target.h"
#include "properties/trace/report.h"

namespace leakloop {

/// When a loop runs out of a given amount of device memory.
struct Exhaustion {
  std::int64_t memory = 0;
  std::optional<std::int64_t> iteration;  ///< -1 for the set-up; empty if it was not seen to run out
  bool extrapolated = false;              ///< too far off to run to
  bool known = true;                      ///< false if it may run out later than could be seen
  bool has_host = false;  ///< whether the loop uses cuda, so that only what it puts there counts
};

/// What takes a GPU's memory besides a loop's tensors, and is not counted.
constexpr std::string_view kLeftOutOfMemory = "the CUDA context, and the workspaces of cuBLAS and cuDNN";

/// Runs the loop as a GPU with that much memory would, so rounding and fragmentation count. `target` should
/// be on meta.
Exhaustion find_exhaustion(const loop::Program& program, const Report& report, Target& target,
                           std::int64_t memory);

}  // namespace leakloop
