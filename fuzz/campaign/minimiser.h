#pragma once

#include "fuzz/campaign/programs.h"

namespace leakloop::fuzz {

struct Effort {
  int rounds = 0;  ///< each is a process that ends at the first smaller loop
  int runs = 0;    ///< mutants that a round tries before it gives up

  /// Takes the large steps, and leaves the rest to our passes.
  static Effort before_passes() { return {4, 8}; }
  static Effort alone() { return {10'000, 500}; }
};

/// libFuzzer's minimiser, on a fuzzer that fails only for the signature pinned in `hunt`.
std::string minimise(const std::string& text, const Hunt& hunt, const Effort& effort);

}  // namespace leakloop::fuzz
