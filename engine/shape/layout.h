#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/shape/dims.h"
#include "engine/shape/dtype.h"

namespace leakloop {

/// Where a tensor's elements lie in its storage. Strides and offset count elements.
struct Layout {
  Dims sizes;
  Dims strides;
  std::int64_t offset = 0;
  DType dtype = DType::Float32;
  /// A Python number in a tensor of its own, which yields to real tensors in type promotion.
  bool is_number = false;

  static Layout contiguous(const Dims& sizes, DType dtype = DType::Float32);

  int rank() const { return sizes.rank(); }
  std::int64_t numel() const { return sizes.numel(); }
  /// Elements from the first to the last, gaps included.
  std::int64_t extent() const;
  bool is_contiguous() const;
  /// Contiguous in some order of the dimensions.
  bool is_dense() const;
  /// Several elements share an address, as after `expand`.
  bool is_expanded() const;
  /// The strides with which this tensor is read when broadcast to `target`.
  Dims broadcast_strides(const Dims& target) const;
};

using Layouts = std::span<const Layout* const>;

/// The layouts of a range of tensors. Most ops have few, and then this does not allocate.
class LayoutList {
 public:
  template <class Tensors, class LayoutOf>
  LayoutList(const Tensors& tensors, LayoutOf layout_of) : size_(tensors.size()) {
    if (size_ > few_.size()) many_.resize(size_);
    const Layout** next = many_.empty() ? few_.data() : many_.data();
    for (const auto& tensor : tensors) *next++ = &std::invoke(layout_of, tensor);
  }
  operator Layouts() const { return {many_.empty() ? few_.data() : many_.data(), size_}; }

 private:
  std::size_t size_;
  std::array<const Layout*, 4> few_{};
  std::vector<const Layout*> many_;
};

/// "float32[8, 32]"
std::string to_string(const Layout& layout);

/// A dense layout whose dimensions are ordered in memory as those of the inputs are. PyTorch lays out
/// elementwise results like this, and it decides whether a later `reshape` or `contiguous` copies.
Layout dense_like(Layouts inputs, const Dims& sizes, DType dtype);
Layout dense_like(const Layout& input);

/// The strides that show the same elements in the shape `sizes`, if that needs no copy.
std::optional<Dims> view_strides(const Layout& layout, const Dims& sizes);

}  // namespace leakloop
