#pragma once

#include "engine/autograd/node.h"

namespace leakloop::engine {

/// The node of a primitive op, driven by its Definition.
class OpNode final : public Node {
 public:
  OpNode(Context& context, Op op, const Attrs& attrs) : Node(context), op_(op), attrs_(attrs) {}

  std::string_view name() const override { return name_of(op_); }
  Tensors backward(Tensors grads, const std::vector<bool>& needed) override;

  /// The gradients that are `needed`, if the node had saved these `values`.
  Tensors derivatives(const Tensor& grad, const Tensors& values, const std::vector<bool>& needed) const;
  const Attrs& attrs() const { return attrs_; }

  /// Links to the inputs and saves those that the gradients use. If the first is about to be overwritten,
  /// a copy is saved in its place.
  void connect(std::span<const Tensor> tensors, const Dims& result_sizes, bool overwrites_first);
  /// Saves the result, if the gradients use it.
  void finish(std::span<const Tensor> tensors, const Tensor& result);

 private:
  unsigned keeps() const;
  unsigned reads() const;
  void save_result(const Tensor& result);

  Op op_;
  unsigned kept_bits_ = 0;  ///< what `keeps` gave when the node was connected
  Attrs attrs_;
};

}  // namespace leakloop::engine
