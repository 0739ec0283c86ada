#pragma once

#include <cstdint>
#include <limits>

namespace leakloop::loop {

/// How much one run may do. Beyond that the verdict is `undecided`.
struct Budget {
  int iterations = 200'000;
  std::int64_t work = 40'000'000;  ///< statements, ops, nodes run backward, and entries copied
  std::int64_t nodes = 5'000'000;  ///< alive at once
  std::int64_t bytes = std::int64_t{1} << 50;
  std::int64_t elements = std::numeric_limits<std::int64_t>::max();  ///< that ops read and write
  int call_depth = 50;
  int seconds = 3600;  ///< after which PyTorch, whose work cannot be counted, is taken to hang

  /// While a hang is shrunk, a candidate that takes this long is taken to hang too.
  static constexpr int kBriefHangSeconds = 2;
  /// The shrinking of a hang, or of any closed step, stops where it is after this long.
  static constexpr double kMaxShrinkingSeconds = 15;

  /// For generated loops, where one slow case must not stall a campaign.
  static Budget for_campaigns() {
    return {.iterations = 200,
            .work = 12'000,
            .nodes = 5'000,
            .bytes = 96 << 20,
            .elements = 20'000'000,
            .call_depth = 12,
            .seconds = 20};
  }
};

}  // namespace leakloop::loop
