#pragma once

#include <memory_resource>
#include <queue>
#include <unordered_map>

#include "properties/model/model.h"

namespace leakloop::model {

/// One backward pass of the model: which nodes run, in which order, and what they leave behind.
///
/// Without create_graph no formula matters, because every gradient that anyone can keep is fresh. A single
/// token then stands for all the gradients in flight.
class Pass {
 public:
  Pass(Model& model, bool create_graph, bool retain_graph);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass();

  /// With `wanted` ports, returns their gradients and runs only the nodes that lead to them.
  Tensors run(const std::vector<Port>& roots, const Tensors& seeds, const std::vector<Port>& wanted);

  std::vector<std::function<void()>> at_end;

 private:
  struct State {
    Node* node = nullptr;
    int pending = 0;
    bool runs = false;
    bool wanted = false;
    Tensors grads;

    bool is_reached() const { return runs || wanted; }
  };

  State& state_of(const Port& port) { return states_.at(port.node->number); }
  bool is_reached(const Port& port) { return port.node && state_of(port).is_reached(); }
  void survey(const std::vector<Port>& roots, const std::vector<Port>& wanted);
  void send(const Port& port, const Ref<Tensor>& grad);
  void observe(Node& node, std::size_t output, Ref<Tensor>& grad);
  void step(Node& node, Tensors grads);

  Tensors differentiate(Node& node, Tensors grads, const std::vector<bool>& needed);
  void accumulate(Node& node, const Ref<Tensor>& grad);
  Tensors through_view(Node& node, const Ref<Tensor>& grad, const std::vector<bool>& needed);
  Tensors through_function(Node& node, Tensors grads, const std::vector<bool>& needed);
  Tensors unpack(Node& node);

  Ref<Tensor> fresh(const Ref<Tensor>& grad, const Layout& layout);
  /// Reduces a gradient of shape `from` to a shape that was broadcast to it.
  Ref<Tensor> fit(const Ref<Tensor>& grad, const Dims& from, const Dims& to);
  const Dims& sizes_of(const Ref<Tensor>& grad, const Dims& otherwise) const {
    return grad.get() == token_.get() ? otherwise : grad->shape.sizes;
  }

  Model& model_;
  bool create_graph_;
  bool retain_graph_;
  Pass* outer_;
  Ref<Tensor> token_;
  /// The states all go at the end of the pass, and those of a small graph fit on the stack.
  std::array<std::byte, 2048> state_memory_;
  std::pmr::monotonic_buffer_resource state_arena_{state_memory_.data(), state_memory_.size()};
  std::pmr::unordered_map<std::int64_t, State> states_{&state_arena_};
  std::priority_queue<std::pair<std::int64_t, State*>> ready_;
};

}  // namespace leakloop::model
