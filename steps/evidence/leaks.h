#pragma once

// From a scan to its leaks, each with its evidence and its identity.

#include "steps/evidence/stacks.h"

namespace leakloop::steps::evidence {

struct Leak {
  LeakEvidence evidence;
  /// The two make its identity: one cause has the same in any step, and another cause has another.
  Site site;
  std::string owner;  ///< such as "through ctx.y", "held by cache" or "lost"
  /// Whether they are too vague for that, because the place of the fault has left no trace.
  bool is_vague = false;

  std::int64_t bytes = 0;
  bool keeps_tensor = false;
  /// Whether its holder is neither the framework's nor Python's. Without a holder, this says whether the
  /// target's own code may have made it.
  bool is_in_own_code = false;
  std::int64_t capacity = 0;  ///< of its holder, if that is a cache with a bound
};

enum class Remains : std::uint8_t {
  Blocks,       ///< that survive
  Buffer,       ///< that grows
  Descriptors,  ///< that stay open
  Overruns,     ///< blocks that were written past their end
  Garbage,
  TensorGarbage,
};

/// For a reference count that only rises. `object` is such as "the module torch".
Leak lost_reference_to(const std::string& object);

/// One leak for each identity, the largest first.
std::vector<Leak> find_leaks(const Json& scan, Remains remains, const Rules& rules, Symbols& symbols);

}  // namespace leakloop::steps::evidence
