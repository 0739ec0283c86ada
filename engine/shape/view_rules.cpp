#include "engine/shape/families.h"

namespace leakloop::rules {
namespace {

/// Fills in the size given as -1.
Dims complete(const Dims& wanted, const Layout& input) {
  Dims sizes = wanted;
  const auto* unknown = std::ranges::find(wanted, -1);
  if (unknown != wanted.end()) {
    const int d = static_cast<int>(unknown - wanted.begin());
    const std::int64_t rest = wanted.without(d).numel();
    if (rest == 0) fail("Reshape: the -1 in {} could be any size", to_string(wanted));
    sizes[d] = input.numel() / rest;
  }
  if (sizes.numel() != input.numel()) {
    fail("Reshape: shape {} cannot become {}", to_string(input.sizes), to_string(wanted));
  }
  return sizes;
}

Outcome reshape(const Layout& input, const Resize& resize) {
  const Dims sizes = complete(resize.sizes, input);
  if (const std::optional<Dims> strides = view_strides(input, sizes)) {
    const bool tracked = resize.mode != Resize::Mode::Untracked;
    return {{sizes, *strides, input.offset, input.dtype},
            tracked ? Outcome::Kind::View : Outcome::Kind::Alias};
  }
  if (resize.mode == Resize::Mode::View) {
    fail("view: shape {} with strides {} cannot be viewed as {}; use reshape", to_string(input.sizes),
         to_string(input.strides), to_string(sizes));
  }
  return fresh(Layout::contiguous(sizes, input.dtype));
}

Layout expand(const Layout& input, const Dims& wanted) {
  Dims sizes = wanted;
  const int shift = sizes.rank() - input.rank();
  for (int d = std::max(shift, 0); d < sizes.rank(); ++d) {
    if (sizes[d] == -1) sizes[d] = input.sizes[d - shift];
  }
  if (!expands_to(input.sizes, sizes)) {
    fail("Expand: shape {} cannot be expanded to {}", to_string(input.sizes), to_string(wanted));
  }
  sizes.numel();  // refuses negative and absurd sizes
  Dims strides = input.broadcast_strides(sizes);
  // A new dimension of size 1 gets PyTorch's stride, because its test for overlap compares even that one.
  for (int d = shift; input.rank() > 0 && d-- > 0;) {
    if (sizes[d] == 1) strides[d] = sizes[d + 1] * strides[d + 1];
  }
  return {sizes, strides, input.offset, input.dtype};
}

Layout slice(Layout layout, const Range& range) {
  const int d = range.dim;
  if (d >= layout.rank() || range.start < 0 || range.count < 0 || range.step < 1 ||
      (range.count > 0 && range.start + (range.count - 1) * range.step >= layout.sizes[d])) {
    fail(ErrorKind::Index, "Slice: the range lies outside {}", to_string(layout));
  }
  if (range.count > 0) layout.offset += range.start * layout.strides[d];
  // A step beyond the last element is never taken, so it need not be allowed to overflow.
  if (range.count > 1 || (layout.strides[d] < kMaxElements && range.step < 1024))
    layout.strides[d] *= range.step;
  layout.sizes[d] = range.count;
  if (range.drop) {
    layout.sizes = layout.sizes.without(d);
    layout.strides = layout.strides.without(d);
  }
  return layout;
}

Layout transpose(Layout layout, const Swap& swap) {
  std::swap(layout.sizes[swap.first], layout.sizes[swap.second]);
  std::swap(layout.strides[swap.first], layout.strides[swap.second]);
  return layout;
}

}  // namespace

Outcome view(Op op, const Layout& input, const Attrs& attrs) {
  constexpr auto kView = Outcome::Kind::View;
  switch (op) {
    case Op::Reshape: return reshape(input, std::get<Resize>(attrs));
    case Op::Transpose: return {transpose(input, std::get<Swap>(attrs)), kView};
    case Op::Expand: return {expand(input, std::get<Resize>(attrs).sizes), kView};
    case Op::Slice: return {slice(input, std::get<Range>(attrs)), kView};
    default: break;
  }
  const auto& region = std::get<Region>(attrs);
  const bool fits = op == Op::Embed ? input.sizes == kept_sizes(region.sizes, repeated_axes(region))
                                    : input.sizes == region.base_sizes;
  if (!fits || (op == Op::Extract && input.strides != region.base_strides)) {
    fail("{}: {} does not match the region", name_of(op), to_string(input));
  }
  if (op == Op::Extract) {
    return {{region.sizes, region.strides, input.offset + region.offset, input.dtype}, kView};
  }
  return fresh({region.base_sizes, region.base_strides, 0, input.dtype});
}

}  // namespace leakloop::rules
