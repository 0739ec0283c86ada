#pragma once

// Custom differentiable functions, the counterpart of `torch.autograd.Function`.

#include <functional>

#include "engine/autograd/node.h"

namespace leakloop::engine {

/// The derivative of one application of a function.
class Derivative : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "derivative"; }
  /// Takes a gradient for each output and gives one for each input; either may be undefined. `saved` unpacks
  /// what forward saved.
  virtual Tensors backward(Tensors grads, const std::function<Tensors()>& saved) = 0;
};

/// What the forward half of a function did, under no_grad. Undefined tensors stand for other values.
struct FunctionCall {
  const void* function = nullptr;  ///< the same for every application of one function
  Tensors inputs;
  std::vector<Edge> edges;  ///< `function_edges(inputs)`, from before forward ran
  Tensors outputs;
  Tensors to_save;
  Tensors dirty;  ///< inputs that forward modified in place
  Ref<Derivative> derivative;
};

/// Empty if a function of these inputs is not recorded.
std::vector<Edge> function_edges(std::span<const Tensor> inputs);

/// Puts the call into the graph, and returns the outputs for its caller.
Tensors record_function(Context& context, FunctionCall call);

}  // namespace leakloop::engine
