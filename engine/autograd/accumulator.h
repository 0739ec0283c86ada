#pragma once

#include "engine/autograd/node.h"

namespace leakloop::engine {

/// The node that adds gradients to a leaf's `.grad`. See Note [What a tensor owns].
class Accumulator final : public Node {
 public:
  Accumulator(Context& context, Tensor leaf);

  std::string_view name() const override { return "Accumulate"; }
  Tensors backward(Tensors grads, const std::vector<bool>& needed) override;
  Ref<HookList> hooks(std::size_t /*output*/) const override { return leaf_->hooks; }
  /// Runs as soon as it can, which frees its gradient early.
  std::uint64_t priority() const override { return serial() | (std::uint64_t{1} << 63U); }

 protected:
  void visit(const RefVisitor& visitor) override;

 private:
  Tensor leaf_;
};

/// Note [Gradients are fresh]
/// A gradient that user code can see has dense storage of its own, where PyTorch sometimes aliases another
/// tensor. So how long it lives never depends on the formula that made it.
Tensor fresh_gradient(Tensor grad);

}  // namespace leakloop::engine
