#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <numeric>
#include <span>

namespace leakloop::generate {

/// SplitMix64. The standard distributions differ between libraries, and a seed must mean one loop everywhere.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31U);
  }
  std::size_t below(std::size_t count) { return count <= 1 ? 0 : next() % count; }
  /// Both ends included.
  int between(int low, int high) { return low + static_cast<int>(below(high - low + 1)); }
  bool percent(int chance) { return between(0, 99) < chance; }

  /// An index, drawn in proportion to the weights. At least one must be positive.
  std::size_t weighted(std::span<const int> weights) {
    auto left =
        static_cast<std::int64_t>(below(std::accumulate(weights.begin(), weights.end(), std::size_t{0})));
    std::size_t index = 0;
    while ((left -= weights[index]) >= 0) ++index;
    return index;
  }

  template <class Range>
  auto& pick(Range& range) {
    return range[below(std::size(range))];
  }
  template <class T>
  T of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::uint64_t state_;
};

}  // namespace leakloop::generate
