#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

namespace leakloop {

constexpr int kMaxRank = 6;
constexpr std::int64_t kMaxElements = std::int64_t{1} << 44;

/// Sizes or strides, stored inline.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }
  static Dims filled(int rank, std::int64_t value) {
    Dims dims;
    for (int d = 0; d < rank; ++d) dims.push_back(value);
    return dims;
  }

  int rank() const { return rank_; }
  bool empty() const { return rank_ == 0; }
  std::int64_t operator[](int d) const { return values_[d]; }
  std::int64_t& operator[](int d) { return values_[d]; }
  std::int64_t back() const { return values_[rank_ - 1]; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + rank_; }

  void push_back(std::int64_t value) {
    if (rank_ == kMaxRank) refuse_rank();
    values_[rank_++] = value;
  }
  Dims with(int d, std::int64_t value) const;
  Dims without(int d) const;

  /// The product of the sizes. Throws LimitExceeded beyond kMaxElements.
  std::int64_t numel() const {
    // Zero sizes are left out of the limit, so that the strides of an empty tensor cannot overflow either.
    std::int64_t product = 1;
    bool zero = false;
    for (const std::int64_t size : *this) {
      if (size == 0) {
        zero = true;
      } else if (size < 0 || __builtin_mul_overflow(product, size, &product) || product > kMaxElements) {
        refuse_size(size);
      }
    }
    return zero ? 0 : product;
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    return a.rank_ == b.rank_ && a.values_ == b.values_;  // unused entries are always zero
  }

 private:
  [[noreturn]] static void refuse_rank();
  [[noreturn]] void refuse_size(std::int64_t size) const;

  std::array<std::int64_t, kMaxRank> values_{};
  int rank_ = 0;
};

/// "[8, 32]"
std::string to_string(const Dims& dims);

/// Resolves a negative dimension as Python does. A scalar counts as having one dimension.
int wrap_dim(std::int64_t dim, int rank);

Dims broadcast(const Dims& a, const Dims& b);
bool expands_to(const Dims& from, const Dims& to);

}  // namespace leakloop
