#pragma once

#include "properties/check/check.h"

namespace leakloop {

/// A change to a growing loop, and what the loop did when it was run again with it.
struct Fix {
  std::string change;
  Verdict verdict = Verdict::Steady;
  double bytes_per_iteration = 0;
  double nodes_per_iteration = 0;
};

/// Tries the usual fixes. Gives the first that makes the loop steady, or else the one that leaves the least
/// growth; nothing if none helps.
std::optional<Fix> find_fix(const loop::Program& program, const Report& report, Target& target,
                            CheckOptions options);

}  // namespace leakloop
