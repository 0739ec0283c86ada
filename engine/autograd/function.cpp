#include "engine/autograd/function.h"

#include "engine/autograd/accumulator.h"
#include "engine/autograd/checkpoint.h"
#include "engine/autograd/history.h"
#include "engine/ops/ops.h"

namespace leakloop::engine {
namespace {

LEAKLOOP_NO_HINTS void lose_all(Tensors& tensors) {
  for (Tensor& tensor : tensors) tensor.impl().lose();
}

LEAKLOOP_NO_HINTS void note_zeros(Tensors& zeros, const Tensor& grad, bool has_arrived, std::size_t outputs) {
  if (!has_arrived && outputs > 1) zeros.push_back(grad);
}

class FunctionNode final : public Node {
 public:
  FunctionNode(Context& context, const void* identity, Ref<Derivative> derivative)
      : Node(context), function(identity), derivative_(std::move(derivative)) {}

  std::string_view name() const override { return "Function"; }

  Tensors backward(Tensors grads, const std::vector<bool>& needed) override {
    Tensors zeros;
    for (std::size_t i = 0; i < grads.size(); ++i) {
      if (!output_types[i]) continue;
      const bool has_arrived = grads[i].defined();
      const Layout layout = Layout::contiguous(outputs[i].sizes, *output_types[i]);
      grads[i] = has_arrived ? fresh_gradient(std::move(grads[i]))
                             : create(context(), layout, Initializer::constant(0));
      if (context().planted(Defect::FunctionErrorZeros))
        note_zeros(zeros, grads[i], has_arrived, grads.size());
    }
    Tensors results;
    try {
      results = derivative_->backward(std::move(grads), [this] { return unpack(); });
    } catch (const Error&) {
      lose_all(zeros);
      throw;
    }
    zeros.clear();
    while (results.size() > inputs.size() && !results.back().defined()) results.pop_back();
    if (results.size() != inputs.size()) {
      fail("a Function's backward returned {} gradients for {} inputs", results.size(), inputs.size());
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!results[i].defined()) continue;
      if (!is_tensor_input[i]) fail("a Function's backward returned a gradient for input {}, no tensor", i);
      if (needed[i]) results[i] = cast(results[i], DType::Float32);
    }
    return results;
  }

  void release() override {
    Node::release();
    released = true;  // PyTorch refuses `saved_tensors` afterwards even if there were none
  }

  const void* function;
  std::vector<bool> is_tensor_input;
  std::vector<std::optional<DType>> output_types;

 protected:
  void visit(const RefVisitor& visitor) override {
    Node::visit(visitor);
    visitor("derivative", derivative_);
  }

 private:
  Ref<Derivative> derivative_;
};

std::optional<std::uint32_t> position(const Tensors& tensors, const Tensor& tensor) {
  const auto found = std::ranges::find_if(tensors, [&](const Tensor& other) { return other.is(tensor); });
  if (found == tensors.end()) return std::nullopt;
  return found - tensors.begin();
}

/// Connects one output. An input that is returned unchanged keeps its own history, so a view stands in.
Tensor attach(const FunctionCall& call, Tensor output, const Edge& edge) {
  const std::optional<std::uint32_t> input = position(call.inputs, output);
  const bool dirty = position(call.dirty, output).has_value();
  if (!edge.node && output.requires_grad()) {
    if (input) return output.detach();
    if (!output->base) output.detach_in_place();
  } else if (input && dirty) {
    if (!edge.node) return output;
    if (output->base && call.outputs.size() > 1) fail("a Function that modifies a view must have one output");
    check_in_place(output);
    output->grad.reset();
    rebase_history(output, edge, *input);
    return output;
  } else {
    if (input) output = make_view(output, output.layout());
    if (edge.node) set_history(output, edge);
  }
  if (output->base) output->origin = ViewOrigin::Function;
  return output;
}

LEAKLOOP_NO_HINTS void reuse_earlier_context(const FunctionNode& node) {
  for (Object* object : node.context().objects()) {
    const auto* earlier = dynamic_cast<FunctionNode*>(object);
    if (earlier == nullptr || earlier == &node || earlier->function != node.function) continue;
    for (Ref<Saved> overwritten : earlier->saved) overwritten.lose();
  }
}

LEAKLOOP_NO_HINTS void own_dirty_view(const FunctionNode& node, const FunctionCall& call) {
  for (std::size_t i = 0; node.saved.size() > 1 && i < node.saved.size(); ++i) {
    const Tensor& tensor = call.to_save[i];
    if (tensor.defined() && tensor->base && position(call.dirty, tensor)) node.saved[i]->keep(tensor.impl());
  }
}

LEAKLOOP_NO_HINTS void own_view_of_output(const FunctionNode& node, const FunctionCall& call) {
  for (std::size_t i = 0; i < node.saved.size(); ++i) {
    const Tensor& tensor = call.to_save[i];
    if (tensor.defined() && tensor->base && position(call.outputs, Tensor(tensor->base)))
      node.saved[i]->keep(tensor.impl());
  }
}

/// The output that was saved first still waits in the node, which owns it, when the early stop unwinds past
/// it.
LEAKLOOP_NO_HINTS void skip_cleanup(FunctionNode& node, const FunctionCall& call) {
  const bool has_saved_output = !node.saved.empty() && node.saved[0] && node.saved[0]->is_output();
  if (node.outputs.size() > 1 && has_saved_output) node.keep(call.to_save[0].impl());
}

void save_tensors(FunctionNode& node, const Tensors& to_save, const Tensors& results) {
  node.released = true;  // so it stays, if a pack hook throws
  for (const Tensor& tensor : to_save) {
    Ref<Saved> saved;
    if (tensor.defined()) {
      const std::optional<std::uint32_t> index = position(results, tensor);
      saved = index && is_floating(tensor.dtype()) ? Saved::output(tensor, *index) : Saved::input(tensor);
    }
    node.saved.push_back(std::move(saved));
  }
  node.released = false;
}

}  // namespace

std::vector<Edge> function_edges(std::span<const Tensor> inputs) {
  std::vector<Edge> edges;
  if (!records(inputs)) return edges;
  for (const Tensor& input : inputs) edges.push_back(input.defined() ? gradient_edge(input) : Edge{});
  return edges;
}

Tensors record_function(Context& context, FunctionCall call) {
  for (const Tensor& tensor : call.dirty) {
    if (!position(call.inputs, tensor) || !position(call.outputs, tensor)) {
      fail("a tensor marked dirty must be both an input and an output of the Function");
    }
    tensor->version.bump();
  }

  Ref<FunctionNode> node;
  if (!call.edges.empty()) {
    node = make<FunctionNode>(context, call.function, call.derivative);
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      const Tensor& input = call.inputs[i];
      node->inputs.push_back({call.edges[i], input.defined() ? input.sizes() : Dims{}});
      node->is_tensor_input.push_back(input.defined());
    }
    for (const Tensor& output : call.outputs) {
      node->outputs.push_back({.sizes = output.defined() ? output.sizes() : Dims{}});
      node->output_types.push_back(output.defined() ? std::optional(output.dtype()) : std::nullopt);
    }
  }

  Tensors results(call.outputs.size());
  for (std::uint32_t i = 0; i < results.size(); ++i) {
    const Tensor& output = call.outputs[i];
    if (output.defined())
      results[i] = attach(call, output, is_floating(output.dtype()) ? Edge{node, i} : Edge{});
  }
  if (!node) return results;

  if (context.planted(Defect::FunctionReuse)) reuse_earlier_context(*node);
  try {
    save_tensors(*node, call.to_save, results);
  } catch (const EarlyStop&) {
    if (context.planted(Defect::CheckpointStopCleanup)) skip_cleanup(*node, call);
    throw;
  }
  if (context.planted(Defect::DirtyViewSaved)) own_dirty_view(*node, call);
  if (context.planted(Defect::SavedViewOfOutput)) own_view_of_output(*node, call);
  return results;
}

}  // namespace leakloop::engine
