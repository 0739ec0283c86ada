#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace leakloop::loop {

/// Records, for each iteration, how far every integer decision was from going the other way.
///
/// A comparison notes the difference of its sides, a remainder its distance from both ends of its cycle, a
/// deque the room it has left. If no gap is narrower than one period earlier, no decision is about to change.
class Gaps {
 public:
  explicit Gaps(int sites) : sites_(sites) {}

  /// That `a` was compared with `b` at an expression.
  void note(int site, std::int64_t a, std::int64_t b);
  /// The value of an integer variable at the end of an iteration.
  void note_counter(int variable, std::int64_t value);
  void end_iteration();
  /// Forgets what was noted since the last iteration ended.
  void discard();

  /// Whether iteration `later` decided everything as `earlier` did, and none of it more narrowly.
  bool repeats(int earlier, int later) const;
  /// A hash of how the iterations from `from` up to `to` decided, in any order. It takes constant time.
  std::uint64_t outcomes(int from, int to) const { return outcome_sums_[to] - outcome_sums_[from]; }
  /// Whether no gap has widened less from `second` to `third` than before, as one that is about to turn does.
  /// The three must repeat each other.
  bool keep_widening(int first, int second, int third) const;
  /// Whether each counter moved in the same direction from `first` to `second` as from there to `third`.
  bool counters_keep_course(int first, int second, int third) const;
  std::int64_t size() const { return std::ssize(gaps_) + std::ssize(counters_); }

 private:
  /// One decision; or, for all of a site's beyond the first few in an iteration, the narrowest on each side.
  struct Gap {
    int site = 0;
    bool tie = false;
    std::uint64_t above = 0;  ///< zero if there was none
    std::uint64_t below = 0;
  };
  struct Site {
    std::int64_t epoch = -1;
    int count = 0;
    std::size_t last = 0;
  };
  struct Counter {
    int variable;
    std::int64_t value;
  };

  std::vector<Site> sites_;
  std::int64_t epoch_ = 0;
  std::vector<Gap> gaps_;
  std::vector<Counter> counters_;
  std::vector<std::uint64_t> outcome_sums_{0};
  std::vector<std::size_t> gap_starts_{0};
  std::vector<std::size_t> counter_starts_{0};
};

}  // namespace leakloop::loop
