#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace leakloop::fuzz {

/// Shares the fuzzer's time among alternatives, such as mutators or forms, by what each has lately yielded:
/// the loops that it added to the corpus, over the work that its loops took.
class Yield {
 public:
  explicit Yield(std::size_t alternatives);

  /// Records a loop that these alternatives had a part in.
  void record(std::span<const int> used, std::int64_t work, bool was_kept);
  /// A factor for each alternative's weight. It is never zero, so one that has failed is still tried.
  std::span<const int> weights() const { return weights_; }

  static constexpr int kAverageWeight = 16;

 private:
  struct Record {
    double kept = 0;
    double work = 0;
  };
  void reweigh();

  std::vector<Record> records_;
  std::vector<int> weights_;
  std::int64_t loops_ = 0;
};

}  // namespace leakloop::fuzz
