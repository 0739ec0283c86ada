#include "engine/shape/rules.h"

#include "engine/shape/families.h"

namespace leakloop {
namespace {

/// A result may be written into a tensor of the same or a higher category.
int category(DType dtype) {
  if (is_floating(dtype)) return 2;
  return dtype == DType::Bool ? 0 : 1;
}

}  // namespace

void rules::require_floating(Op op, const Layout& input) {
  if (!is_floating(input.dtype)) fail("{}: expected floating point, got {}", name_of(op), to_string(input));
}

void rules::refuse_bool(Op op, Layouts inputs) {
  for (const Layout* input : inputs) {
    if (input->dtype == DType::Bool) fail("{}: not defined for bool tensors", name_of(op));
  }
}

DType rules::promote(Layouts inputs) {
  if (inputs[0]->dtype == DType::Float32) return DType::Float32;  // no other operand can outrank it
  // Within a category, tensors with dimensions outrank scalars, which outrank Python numbers.
  const auto priority = [](const Layout* input) {
    const int standing = input->is_number ? 0 : 1 + static_cast<int>(input->rank() > 0);
    return std::tuple(category(input->dtype), standing, input->dtype);
  };
  return std::min((*std::ranges::max_element(inputs, {}, priority))->dtype, DType::Float32);
}

Outcome infer(Op op, Layouts inputs, const Attrs& attrs) {
  if (op < Op::Sum) return rules::elementwise(op, inputs, attrs);
  if (op < Op::Reshape) return rules::reduction(op, inputs, attrs);
  if (op < Op::MatMul) return rules::view(op, *inputs[0], attrs);
  return rules::product(op, inputs, attrs);
}

void check_writable(Op op, Layouts inputs, const Attrs& attrs) {
  if (op >= Op::Sum) fail("{} has no in-place form", name_of(op));
  const Layout& self = *inputs[0];
  const Layout result = infer(op, inputs, attrs).layout;
  if (result.sizes != self.sizes) {
    fail("{}: a result of shape {} does not fit in place into shape {}", name_of(op), to_string(result.sizes),
         to_string(self.sizes));
  }
  if (category(result.dtype) > category(self.dtype)) {
    fail("{}: a {} result cannot be written in place into {}", name_of(op), name_of(result.dtype),
         to_string(self));
  }
  if (op != Op::Fill && self.is_expanded()) {
    fail("{}: several elements of the written tensor share one address; clone() it first", name_of(op));
  }
}

void check_no_partial_overlap(const Layout& written, const Layout& read) {
  if (written.numel() == 0 || read.numel() == 0 || !written.is_dense() || !read.is_dense()) return;
  const std::int64_t written_end = written.offset + written.numel();
  const std::int64_t read_end = read.offset + read.numel();
  if (written.offset == read.offset && written_end == read_end && written.strides == read.strides) return;
  if (written.offset < read_end && read.offset < written_end) {
    fail("the input of an in-place op overlaps the written tensor; clone() it first");
  }
}

Region region_of(const Layout& view, const Layout& base) {
  const std::int64_t offset = view.numel() == 0 ? 0 : view.offset - base.offset;
  if (offset < 0 || offset + view.extent() > base.extent() || view.dtype != base.dtype) {
    fail("the view {} no longer lies inside its base {}", to_string(view), to_string(base));
  }
  return {base.sizes, base.strides, view.sizes, view.strides, offset};
}

Region region_of(const Range& range, const Dims& sizes) {
  const Layout base = Layout::contiguous(sizes);
  return region_of(rules::view(Op::Slice, base, range).layout, base);
}

Dims kept_sizes(const Dims& sizes, const Axes& axes) {
  Dims kept = sizes;
  for (int d = 0; d < sizes.rank(); ++d) {
    if (axes.has(d)) kept[d] = 1;
  }
  return kept;
}

Axes broadcast_axes(const Dims& from, const Dims& to) {
  Axes axes{.mask = 0, .keep = true};
  const int shift = to.rank() - from.rank();
  for (int d = 0; d < to.rank(); ++d) {
    if (d < shift || from[d - shift] != to[d]) axes.mask |= 1U << static_cast<unsigned>(d);
  }
  return axes;
}

Axes repeated_axes(const Region& region) {
  Axes axes{.mask = 0, .keep = true};
  for (int d = 0; d < region.sizes.rank(); ++d) {
    if (region.strides[d] == 0 && region.sizes[d] > 1) axes.mask |= 1U << static_cast<unsigned>(d);
  }
  return axes;
}

}  // namespace leakloop
