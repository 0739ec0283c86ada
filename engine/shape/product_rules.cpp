// Matrix products, convolution and pooling.

#include "engine/shape/families.h"

namespace leakloop::rules {
namespace {

Outcome matmul(const Layout& a, const Layout& b) {
  const int rank = a.rank();
  if (rank != b.rank() || rank < 2 || rank > 3 || a.sizes.back() != b.sizes[rank - 2] ||
      (rank == 3 && a.sizes[0] != b.sizes[0])) {
    fail("MatMul: shapes {} and {} cannot be multiplied", to_string(a.sizes), to_string(b.sizes));
  }
  if (a.dtype != b.dtype || a.dtype == DType::Bool) {
    fail("MatMul: {} and {} must have one numeric dtype", to_string(a), to_string(b));
  }
  Dims sizes = a.sizes;
  sizes[rank - 1] = b.sizes.back();
  return fresh(Layout::contiguous(sizes, a.dtype));
}

/// The shape of `input` after the window has slid over its last two dimensions.
Dims slide(Op op, const Layout& input, const Window& window) {
  Dims sizes = input.sizes;
  for (int axis = 0; axis < 2; ++axis) {
    if (window.kernel[axis] < 1 || window.stride[axis] < 1 || window.padding[axis] < 0 ||
        window.padding[axis] > kMaxElements) {
      fail("{}: kernel size and stride must be positive, and padding not negative", name_of(op));
    }
    std::int64_t& size = sizes[input.rank() - 2 + axis];
    const std::int64_t room = size + 2 * window.padding[axis] - window.kernel[axis];
    if (room < 0 || size == 0) {
      fail("{}: a kernel of [{}, {}] does not fit into shape {}", name_of(op), window.kernel[0],
           window.kernel[1], to_string(input.sizes));
    }
    size = room / window.stride[axis] + 1;
  }
  return sizes;
}

Outcome conv(Layouts inputs, const Window& window) {
  const Layout& image = *inputs[0];
  const Layout& weight = *inputs[1];
  for (const Layout* input : inputs) require_floating(Op::Conv, *input);
  if (image.rank() != 4 || weight.rank() != 4 || image.sizes[1] != weight.sizes[1] || weight.numel() == 0 ||
      weight.sizes[2] != window.kernel[0] || weight.sizes[3] != window.kernel[1]) {
    fail("Conv: an input of shape {} does not match a weight of shape {}", to_string(image.sizes),
         to_string(weight.sizes));
  }
  if (inputs.size() == 3 && inputs[2]->sizes != Dims{weight.sizes[0]}) {
    fail("Conv: a bias of shape {} does not match a weight of shape {}", to_string(inputs[2]->sizes),
         to_string(weight.sizes));
  }
  Dims sizes = slide(Op::Conv, image, window);
  sizes[1] = weight.sizes[0];
  return fresh(Layout::contiguous(sizes));
}

Outcome avg_pool(const Layout& image, const Window& window) {
  require_floating(Op::AvgPool, image);
  if (image.rank() < 3 || image.rank() > 4 || image.sizes[image.rank() - 3] == 0) {
    fail("AvgPool: expected 3 or 4 dimensions with channels, got shape {}", to_string(image.sizes));
  }
  if (window.padding[0] > window.kernel[0] / 2 || window.padding[1] > window.kernel[1] / 2) {
    fail("AvgPool: padding may be at most half the kernel size");
  }
  return fresh(Layout::contiguous(slide(Op::AvgPool, image, window)));
}

}  // namespace

Outcome product(Op op, Layouts inputs, const Attrs& attrs) {
  if (op == Op::MatMul) return matmul(*inputs[0], *inputs[1]);
  const auto& window = std::get<Window>(attrs);
  if (op == Op::Conv) return conv(inputs, window);
  if (op == Op::AvgPool) return avg_pool(*inputs[0], window);

  // The gradients take the incoming gradient, then the inputs of the forward op.
  const Outcome forward =
      op == Op::AvgPoolGrad ? avg_pool(*inputs[1], window) : conv(inputs.subspan(1), window);
  if (forward.layout.sizes != inputs[0]->sizes) {
    fail("{}: a gradient of shape {} does not match shape {}", name_of(op), to_string(inputs[0]->sizes),
         to_string(forward.layout.sizes));
  }
  if (op == Op::ConvBiasGrad) return fresh(Layout::contiguous({inputs[0]->sizes[1]}));
  return fresh(Layout::contiguous(inputs[op == Op::ConvWeightGrad ? 2 : 1]->sizes));
}

}  // namespace leakloop::rules
