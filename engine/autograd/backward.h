#pragma once

#include <optional>

#include "engine/autograd/node.h"

namespace leakloop::engine {

struct BackwardOptions {
  std::optional<bool> retain_graph;  ///< by default, as `create_graph`
  bool create_graph = false;
};

/// Adds the gradients of `roots` to `.grad` of every leaf behind them. `grads` is empty, or holds for each
/// root its gradient; one that is undefined means 1 for a root with a single element.
void backward(std::span<const Tensor> roots, std::span<const Tensor> grads, BackwardOptions options = {});
void backward(const Tensor& root, BackwardOptions options = {});

/// The gradients of `roots` for `inputs`, undefined for those that the roots do not depend on.
Tensors grad(std::span<const Tensor> roots, std::span<const Tensor> grads, std::span<const Tensor> inputs,
             BackwardOptions options = {});

}  // namespace leakloop::engine
