#include "engine/autograd/history.h"

#include "engine/autograd/accumulator.h"
#include "engine/ops/op_node.h"
#include "engine/ops/ops.h"

namespace leakloop::engine {
namespace {

/// The history of a base, one region of which an in-place op has rewritten through a view.
class ViewUpdate final : public Node {
 public:
  ViewUpdate(Context& context, Ref<Node> update, std::size_t input, const Region& region)
      : Node(context), update_(std::move(update)), input_(input), region_(region) {
    inputs = update_->inputs;
    outputs.push_back({.sizes = region.base_sizes});
  }

  std::string_view name() const override { return "ViewUpdate"; }

  Tensors backward(Tensors grads, const std::vector<bool>& needed) override {
    if (!grads[0].defined()) return Tensors(inputs.size());
    unpack();  // throws if released
    const Ref<Node> update = update_;
    std::vector<bool> needed_inside = needed;
    needed_inside[input_] = needed[input_] && update->inputs[input_].edge.node;

    const Tensor base_grad = apply(Op::Restride, {grads[0]}, region_);
    const Tensor inside = apply(Op::Extract, {base_grad}, region_);
    Tensors results = update->backward({clone(inside)}, needed_inside);
    if (!needed[input_]) return results;
    if (!results[input_].defined()) {
      apply_in_place(Op::Fill, {inside}, Scalars{});
    } else if (inside.layout().is_expanded()) {
      fail("a gradient cannot be written into an expanded view");
    } else {
      apply_in_place(Op::Copy, {inside, sum_to(results[input_], inside.sizes())});
    }
    results[input_] = base_grad;
    return results;
  }

  void release() override {
    released = true;
    update_.reset();
  }

 protected:
  void visit(const RefVisitor& visitor) override {
    Node::visit(visitor);
    visitor("update", update_);
  }

 private:
  Ref<Node> update_;
  std::size_t input_;
  Region region_;
};

void require_ordinary(const Tensor& view) {
  switch (view->origin) {
    case ViewOrigin::Ordinary: return;
    case ViewOrigin::NoGrad:
      fail("a view made under no_grad, or its base, was modified in place in grad mode");
    case ViewOrigin::MultiOutput:
      fail("one of several views from one op, or its base, was modified in place");
    case ViewOrigin::Function:
      fail("a view returned by a custom Function, or its base, was modified in place");
  }
}

/// Replaces a tensor's history. `retain_grad` follows the tensor, whereas hooks stay behind.
void move_history(const Tensor& tensor, Edge edge) {
  if (tensor->retains_grad) {
    if (const Edge& old = tensor->history; old.node) old.node->outputs[old.output].retainer = {};
    edge.node->outputs[edge.output].retainer = Weak<TensorImpl>(*tensor.impl());
  }
  tensor->hooks.reset();
  set_history(tensor, std::move(edge));
}

LEAKLOOP_NO_HINTS void keep_old_history(const Tensor& view) {
  const Ref<Node>& old = view->history.node;
  if (!view->retains_grad || !old) return;
  const bool was_rebuilt = old->name() == name_of(Op::Extract);
  if (was_rebuilt || view->version.value() - view->history_version > 1) view->keep(old);
}

LEAKLOOP_NO_HINTS void stay_with_old_node(const Tensor& tensor) {
  if (tensor->retains_grad && tensor->hooks && !tensor->hooks->entries.empty() && tensor->history.node)
    tensor->history.node->keep(tensor.impl());
}

LEAKLOOP_NO_HINTS void own_parted_base(Node& update, const Tensor& view) {
  if (view->storage.get() != view->base->storage.get()) update.keep(view->base);
}

}  // namespace

const Edge& grad_fn(const Tensor& tensor) {
  if (!tensor->base || tensor->history_version == tensor->version.value()) return tensor->history;
  const Tensor base(tensor->base);
  if (!tensor->history.node && !base.requires_grad()) return tensor->history;

  require_ordinary(tensor);
  const Ref<Node> node =
      make<OpNode>(tensor.context(), Op::Extract, region_of(tensor.layout(), base.layout()));
  node->inputs.push_back({gradient_edge(base), base.sizes()});
  node->outputs.push_back({.sizes = tensor.sizes()});
  if (tensor.context().planted(Defect::RetainedViewHistory)) keep_old_history(tensor);
  move_history(tensor, {node, 0});
  return tensor->history;
}

Edge gradient_edge(const Tensor& tensor) {
  if (const Edge& edge = grad_fn(tensor); edge.node) return edge;
  if (!tensor->wants_grad) return {};
  Ref<Node> accumulator = tensor->accumulator.lock();
  if (!accumulator) {
    accumulator = make<Accumulator>(tensor.context(), tensor);
    tensor->accumulator = Weak<Node>(*accumulator);
    if (tensor.context().planted(Defect::AccumulatorCycle)) tensor->keep(accumulator);
  }
  return {accumulator, 0};
}

bool records(std::span<const Tensor> inputs) {
  return std::ranges::any_of(inputs, [](const Tensor& input) {
    return input.defined() && input.context().autograd().grad_enabled && input.requires_grad();
  });
}

void set_history(const Tensor& tensor, Edge edge) {
  tensor->history = std::move(edge);
  tensor->history_version = tensor->version.value();
}

void check_in_place(const Tensor& tensor) {
  if (tensor->base) {
    require_ordinary(tensor);
    const Tensor base(tensor->base);
    if (tensor.requires_grad() && is_leaf(base) && !tensor.context().planted(Defect::LeafViewInPlace)) {
      fail("a view of a leaf that requires grad is used in an in-place operation");
    }
  }
  // As in PyTorch, a view counts as a leaf until something has asked for the history that its base has
  // gained.
  if (tensor.requires_grad() && !tensor->history.node) {
    fail("a leaf that requires grad is used in an in-place operation; update it under no_grad");
  }
}

void rebase_history(const Tensor& tensor, const Edge& edge, std::size_t input) {
  if (!tensor->base) {
    if (tensor.context().planted(Defect::RetainedHookInPlace)) stay_with_old_node(tensor);
    move_history(tensor, edge);
    return;
  }
  const Tensor base(tensor->base);
  const Ref<Node> update =
      make<ViewUpdate>(tensor.context(), edge.node, input, region_of(tensor.layout(), base.layout()));
  update->inputs[input] = {gradient_edge(base), base.sizes()};
  if (tensor.context().planted(Defect::DataUnderView)) own_parted_base(*update, tensor);
  move_history(base, {update, 0});
  grad_fn(tensor);
}

Tensor make_view(const Tensor& source, const Layout& layout) {
  Context& context = source.context();
  Tensor view(make<TensorImpl>(context, layout, source->storage, source->version.share()));
  view->base = source->base ? source->base : source.impl();
  view->origin = context.autograd().grad_enabled ? source->origin : ViewOrigin::NoGrad;
  view->history_version = view->version.value();
  return view;
}

Tensor sum_to(Tensor grad, const Dims& sizes) {
  if (grad.sizes() == sizes) return grad;
  if (!expands_to(sizes, grad.sizes())) {
    fail("a gradient of shape {} does not fit an input of shape {}", to_string(grad.sizes()),
         to_string(sizes));
  }
  return apply(Op::Reshape, {sum(grad, broadcast_axes(sizes, grad.sizes()))},
               Resize{sizes, Resize::Mode::Untracked});
}

}  // namespace leakloop::engine
