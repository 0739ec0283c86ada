#pragma once

#include "properties/check/check.h"

namespace leakloop {

/// A change to a loop, and what the loop did when it was run again with it.
struct Fix {
  /// How it was checked that the loop still trains as it did.
  enum class Gradients : std::uint8_t { None, SameValues, SameGraph };

  std::string change;
  Verdict verdict = Verdict::Steady;
  double bytes_per_iteration = 0;
  double nodes_per_iteration = 0;
  std::string hunks;  ///< of a unified diff
  Gradients gradients = Gradients::None;
};

/// Tries the usual fixes for growth, and for an error that comes from carried state. Of those that leave the
/// training intact, it gives the first that makes the loop steady, or else the one that leaves the least
/// growth.
std::optional<Fix> find_fix(const loop::Program& program, const Report& report, Target& target,
                            CheckOptions options);

}  // namespace leakloop
