#include "fuzz/mutations/yield.h"

#include <algorithm>

namespace leakloop::fuzz {
namespace {

constexpr int kLoopsBetweenReweighing = 128;
/// What has been found is found, so old results fade. This halves them in about 4,400 loops.
constexpr double kFading = 0.98;
/// Each alternative is credited with this many kept loops at the average cost, so that a little luck moves
/// nothing.
constexpr double kPriorKept = 3;
constexpr double kMaxFactor = 4;

}  // namespace

Yield::Yield(std::size_t alternatives) : records_(alternatives), weights_(alternatives, kAverageWeight) {}

void Yield::record(std::span<const int> used, std::int64_t work, bool was_kept) {
  for (const int alternative : used) {
    records_[alternative].kept += was_kept ? 1 : 0;
    records_[alternative].work += static_cast<double>(work);
  }
  if (++loops_ % kLoopsBetweenReweighing == 0) reweigh();
}

void Yield::reweigh() {
  Record total;
  for (const Record& record : records_) total = {total.kept + record.kept, total.work + record.work};
  const double average = total.kept / std::max(total.work, 1.0);
  for (std::size_t i = 0; i < records_.size(); ++i) {
    Record& record = records_[i];
    const double factor = (record.kept + kPriorKept) / (record.work * average + kPriorKept);
    // A loop's credit goes to all that had a part in it, which evens the factors out. Squaring makes up for
    // that.
    weights_[i] = static_cast<int>(kAverageWeight * std::clamp(factor * factor, 1 / kMaxFactor, kMaxFactor));
    record = {record.kept * kFading, record.work * kFading};
  }
}

}  // namespace leakloop::fuzz
