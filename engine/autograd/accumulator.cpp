#include "engine/autograd/accumulator.h"

#include "engine/autograd/history.h"
#include "engine/ops/ops.h"

namespace leakloop::engine {
namespace {

/// A copy of `grad` laid out as `wanted`, or `grad` itself if nobody could tell the difference.
Tensor own_copy(const Tensor& grad, const Layout& wanted) {
  const bool unshared = grad->use_count() == 1 && grad->storage->use_count() == 1;
  const AutogradState& state = grad.context().autograd();
  if (unshared && !state.grad_enabled && grad->storage->is_inference() == state.is_inference &&
      grad.layout().strides == wanted.strides &&
      grad->storage->bytes() == wanted.numel() * size_of(wanted.dtype)) {
    return Tensor(make<TensorImpl>(grad.context(), wanted, grad->storage));
  }
  return apply(Op::Restride, {grad}, Region{.base_sizes = wanted.sizes, .base_strides = wanted.strides});
}

}  // namespace

Accumulator::Accumulator(Context& context, Tensor leaf) : Node(context), leaf_(std::move(leaf)) {
  outputs.push_back({.sizes = leaf_.sizes()});
}

void Accumulator::visit(const RefVisitor& visitor) {
  Node::visit(visitor);
  visitor("leaf", leaf_.impl());
}

Tensors Accumulator::backward(Tensors grads, const std::vector<bool>& /*needed*/) {
  Tensor& grad = grads[0];
  if (!grad.defined()) return {};
  if (!is_leaf(leaf_)) fail("a leaf has been moved into the graph by an in-place operation");
  if (!leaf_.requires_grad()) return {};
  if (grad.sizes() != leaf_.sizes()) {
    fail("a gradient of shape {} reached a leaf of shape {}", to_string(grad.sizes()),
         to_string(leaf_.sizes()));
  }

  const Tensor total = leaf_.grad();
  if (!total.defined()) {
    const Layout& like = leaf_.layout();
    leaf_->grad = own_copy(grad, like.is_dense() ? dense_like(like) : Layout::contiguous(like.sizes)).impl();
  } else if (context().autograd().grad_enabled) {
    leaf_->grad = (total + grad).impl();
  } else {
    // The gradient may be a view of `.grad` itself, when the caller passed that in.
    if (total->storage.get() == grad->storage.get()) grad = clone(grad);
    total += grad;
  }
  return {};
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a caller that keeps its handle must get a copy
Tensor fresh_gradient(Tensor grad) { return own_copy(grad, Layout::contiguous(grad.sizes())); }

}  // namespace leakloop::engine
