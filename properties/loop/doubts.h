#pragma once

#include "properties/loop/value.h"

namespace leakloop::loop {

/// Note [Doubts]
/// Gaps predict a decision only if its integers change by the same amount in every period. `i * i` does not,
/// and neither do the flags in a queue that is still turning over. Such a value is marked as doubted, and so
/// is every value computed from it. If a whole period runs in which no doubted value decides anything, the
/// gaps can be trusted. This class hands out the mark, and finds the arithmetic whose results need it.
class Doubts {
 public:
  Doubts(Heap& heap, int sites) : heap_(heap), sites_(sites) {}

  Hold mark();
  /// Whether a doubted value has decided anything since this was last asked.
  bool take_decided() { return doubt_ && std::exchange(doubt_->has_decided, false); }

  /// Notes arithmetic that is linear as long as one of the two factors stays the same from period to period.
  /// Returns the mark if the result is doubted, and else nothing.
  Hold note_product(int site, std::uint64_t first, std::uint64_t second);
  /// The set-up counts as an iteration.
  void end_iteration();

  /// From now on doubts the arithmetic that was not linear between the last two periods. That includes
  /// whatever runs more often in each, because a sum of ever more terms is not linear either. Says whether
  /// any is new.
  bool doubt_nonlinear_sites(int period);
  void trust_all_sites();
  std::int64_t size() const { return std::ssize(products_); }

 private:
  /// All that one expression has computed in one iteration.
  struct Products {
    int site = 0;
    int count = 0;
    std::uint64_t firsts = 0;
    std::uint64_t seconds = 0;
  };
  struct Site {
    std::size_t last = SIZE_MAX;  ///< in `products_`
    bool is_doubted = false;
  };

  Heap& heap_;
  Ref<Doubt> doubt_;
  std::vector<Site> sites_;
  std::vector<Products> products_;
  std::vector<std::size_t> starts_{0};
};

}  // namespace leakloop::loop
