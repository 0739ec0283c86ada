#include "engine/shape/layout.h"

#include <numeric>

#include "engine/shape/error.h"

namespace leakloop {
namespace {

/// Positive if dimension `a` lies further out in memory than `b`, zero if no input tells.
int compare_dimensions(Layouts inputs, const Dims& sizes, int a, int b) {
  for (const Layout* input : inputs) {
    const Dims strides = input->broadcast_strides(sizes);
    if (strides[a] == 0 || strides[b] == 0) continue;
    if (strides[a] != strides[b]) return strides[a] > strides[b] ? 1 : -1;
    if (sizes[a] > sizes[b]) return 1;
  }
  return 0;
}

}  // namespace

Layout Layout::contiguous(const Dims& sizes, DType dtype) {
  sizes.numel();  // refuses shapes whose strides would overflow
  Layout layout{.sizes = sizes, .strides = sizes, .dtype = dtype};
  std::int64_t stride = 1;
  for (int d = sizes.rank() - 1; d >= 0; --d) {
    layout.strides[d] = stride;
    stride *= std::max<std::int64_t>(sizes[d], 1);
  }
  return layout;
}

std::int64_t Layout::extent() const {
  std::int64_t last = 0;
  for (int d = 0; d < rank(); ++d) {
    if (sizes[d] == 0) return 0;
    last += (sizes[d] - 1) * strides[d];
  }
  return last + 1;
}

bool Layout::is_contiguous() const {
  std::int64_t expected = 1;
  for (int d = rank() - 1; d >= 0; --d) {
    if (sizes[d] != 1 && strides[d] != expected) return numel() == 0;
    expected *= sizes[d];
  }
  return true;
}

bool Layout::is_dense() const { return !is_expanded() && extent() == numel(); }

bool Layout::is_expanded() const {
  for (int d = 0; d < rank(); ++d) {
    if (sizes[d] > 1 && strides[d] == 0) return numel() > 0;
  }
  return false;
}

Dims Layout::broadcast_strides(const Dims& target) const {
  Dims result = Dims::filled(target.rank(), 0);
  const int shift = target.rank() - rank();
  for (int d = 0; d < rank(); ++d) {
    if (sizes[d] == target[d + shift]) result[d + shift] = strides[d];
  }
  return result;
}

std::string to_string(const Layout& layout) {
  return std::string(name_of(layout.dtype)) + to_string(layout.sizes);
}

Layout dense_like(Layouts inputs, const Dims& sizes, DType dtype) {
  Layout layout = Layout::contiguous(sizes, dtype);
  if (std::ranges::all_of(inputs, &Layout::is_contiguous)) return layout;

  // Innermost first. The comparison is only a partial order, so the result depends on this very sort.
  const int rank = sizes.rank();
  std::array<int, kMaxRank> order{};
  for (int i = 0; i < rank; ++i) order[i] = rank - 1 - i;
  for (int i = 1; i < rank; ++i) {
    for (int moving = i, other = i - 1; other >= 0; --other) {
      const int comparison = compare_dimensions(inputs, sizes, order[other], order[moving]);
      if (comparison < 0) break;
      if (comparison > 0) std::swap(order[other], order[std::exchange(moving, other)]);
    }
  }
  std::int64_t stride = 1;
  for (int i = 0; i < rank; ++i) {
    layout.strides[order[i]] = stride;
    stride *= std::max<std::int64_t>(sizes[order[i]], 1);
  }
  return layout;
}

Layout dense_like(const Layout& input) { return dense_like(std::array{&input}, input.sizes, input.dtype); }

std::optional<Dims> view_strides(const Layout& layout, const Dims& sizes) {
  if (layout.is_contiguous()) return Layout::contiguous(sizes).strides;

  // Hand out the old dimensions from the innermost on. `left` elements, `stride` apart, remain of the
  // current run; a new dimension may span several old ones only where they continue that run.
  Dims strides = sizes;
  int next = layout.rank() - 1;
  std::int64_t left = 1;
  std::int64_t stride = 1;
  for (int d = sizes.rank() - 1; d >= 0; --d) {
    for (; left % sizes[d] != 0; --next) {
      if (layout.sizes[next] == 1) continue;
      if (left == 1) stride = layout.strides[next];
      if (layout.strides[next] != stride * left) return std::nullopt;
      left *= layout.sizes[next];
    }
    strides[d] = stride;
    stride *= sizes[d];
    left /= sizes[d];
  }
  return strides;
}

}  // namespace leakloop
