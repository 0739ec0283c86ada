// Custom Functions in the model.

#include "properties/model/model.h"

namespace leakloop::model {
namespace {

/// The size of `tensors` if it is not among them.
std::size_t index_in(const Tensors& tensors, const Ref<Tensor>& tensor) {
  return std::ranges::find(tensors, tensor.get(), &Ref<Tensor>::get) - tensors.begin();
}

bool is_among(const Tensors& tensors, const Ref<Tensor>& tensor) {
  return index_in(tensors, tensor) < tensors.size();
}

}  // namespace

Ref<Tensor> Model::adopt_output(const Ref<Tensor>& output, const Port& port, const Tensors& inputs,
                                bool dirty) {
  const bool was_input = is_among(inputs, output);
  const bool loses_history = !port.node && output->requires_grad();
  if (loses_history && was_input) return tensor_of(detach(value_of(output)));
  if (dirty && !loses_history) {
    if (!port.node) return output;
    if (output->base && port.node->outputs.size() > 1)
      fail("a Function that modifies a view must have one output");
    permit_in_place(*output);
    output->grad = {};
    rewrite_history(*output, port, index_in(inputs, output));
    return output;
  }
  Ref<Tensor> result = was_input ? view_of(*output, output->shape) : output;
  if (loses_history && !result->base) detach_in_place(value_of(result));
  if (port.node) {
    result->source = port;
    result->source_version = value_of(result->version);
  }
  if (result->base) result->restriction = "a view returned by a custom Function";
  return result;
}

loop::Values Model::apply_function(const void* /*identity*/, std::span<const Value> inputs,
                                   const std::function<loop::Forwarded()>& forward) {
  const Tensors arguments = tensors_of(inputs);
  const bool recorded = tracks(arguments);
  std::vector<Port> ports;
  for (const Ref<Tensor>& input : arguments) ports.push_back(recorded && input ? port_of(*input) : Port{});
  const loop::Forwarded done = [&] {
    const loop::GradModeScope no_grad(*this, false);
    return forward();
  }();

  Tensors outputs = tensors_of(done.outputs);
  const Tensors dirty = tensors_of(done.dirty);
  for (const Ref<Tensor>& tensor : dirty) {
    if (!is_among(arguments, tensor) || !is_among(outputs, tensor)) {
      fail("a tensor marked dirty must be both an input and an output of the Function");
    }
    if (tensor->version) ++*tensor->version;
  }

  const Ref<Node> node = recorded ? new_node(Node::Role::Function) : Ref<Node>();
  if (node) {
    node->derivative = done.backward;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      node->inputs.push_back(arguments[i] ? Node::Input{ports[i], shared(arguments[i]->shape.sizes)}
                                          : Node::Input{{}, shared({}), false});
    }
    for (const Ref<Tensor>& output : outputs) {
      node->outputs.push_back(output ? Node::Output{shared(output->shape.sizes), output->shape.dtype}
                                     : Node::Output{shared({}), {}});
    }
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i]) continue;
    const Port port = is_floating(outputs[i]->shape.dtype) ? Port{node, i} : Port{};
    outputs[i] = adopt_output(outputs[i], port, arguments, is_among(dirty, outputs[i]));
  }
  if (!node) return values_of(std::move(outputs));
  node->freed = true;  // a node whose pack hook throws has lost what it needs
  for (const Ref<Tensor>& tensor : tensors_of(done.to_save)) {
    Ref<Saved> saved;
    if (tensor) {
      const bool is_output = is_among(outputs, tensor) && is_floating(tensor->shape.dtype);
      saved = is_output ? save(tensor, index_in(outputs, tensor)) : save(tensor);
    }
    node->saved.push_back(saved);
  }
  node->freed = false;
  return values_of(std::move(outputs));
}

}  // namespace leakloop::model
