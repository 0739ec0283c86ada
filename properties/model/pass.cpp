#include "properties/model/pass.h"

#include "properties/model/rows.h"

namespace leakloop::model {

loop::Values Model::backward(const loop::BackwardRequest& request) {
  if (request.roots.empty()) return {request.inputs.size(), Value::none()};
  Tensors seeds = tensors_of(request.grads);
  if (!seeds.empty() && seeds.size() != request.roots.size()) {
    fail("backward: got {} outputs and {} gradients", request.roots.size(), seeds.size());
  }
  seeds.resize(request.roots.size());
  std::vector<Port> roots;
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    auto& root = request.roots[i].as<Tensor>();
    if (seeds[i] && seeds[i]->shape.sizes != root.shape.sizes) {
      fail("backward: a gradient of shape {} does not match an output of shape {}",
           to_string(seeds[i]->shape.sizes), to_string(root.shape.sizes));
    }
    if (!seeds[i] && root.requires_grad() && root.shape.numel() != 1) {
      fail("backward: an output of shape {} needs an explicit gradient", to_string(root.shape.sizes));
    }
    roots.push_back(port_of(root));
    if (!roots.back().node) fail("backward: the output does not require grad and has no grad_fn");
    if (!seeds[i]) seeds[i] = allocate(Layout::contiguous(root.shape.sizes));
  }
  std::vector<Port> wanted;
  for (const Value& input : request.inputs) {
    if (!requires_grad(input)) fail("grad: one of the inputs does not require grad");
    wanted.push_back(port_of(input.as<Tensor>()));
  }
  const loop::GradModeScope mode(*this, request.create_graph);
  return values_of(Pass(*this, request.create_graph, request.retain_graph.value_or(request.create_graph))
                       .run(roots, seeds, wanted));
}

Pass::Pass(Model& model, bool create_graph, bool retain_graph)
    : model_(model),
      create_graph_(create_graph),
      retain_graph_(retain_graph),
      outer_(std::exchange(model.pass, this)),
      token_(model.heap().make<Tensor>(Layout{}, Ref<Storage>())) {}

Pass::~Pass() {
  for (const auto& action : at_end) action();
  model_.pass = outer_;
}

Tensors Pass::run(const std::vector<Port>& roots, const Tensors& seeds, const std::vector<Port>& wanted) {
  survey(roots, wanted);
  for (std::size_t i = 0; i < roots.size(); ++i) {
    const Ref<Tensor> seed = model_.run(Op::Cast, {&seeds[i], 1}, DType::Float32);
    send(roots[i], fit(seed, seed->shape.sizes, *roots[i].node->outputs[roots[i].output].sizes));
  }
  Tensors found(wanted.size());
  while (!ready_.empty()) {
    State& state = *ready_.top().second;
    ready_.pop();
    Node& node = *state.node;
    Tensors grads = std::move(state.grads);
    model_.count_work(node.outputs.empty() ? 0 : node.outputs[0].sizes->numel());
    for (std::size_t i = 0; i < grads.size(); ++i) observe(node, i, grads[i]);
    for (std::size_t i = 0; state.wanted && i < wanted.size(); ++i) {
      const std::size_t output = wanted[i].output;
      if (wanted[i].node.get() != &node || !grads[output]) continue;
      found[i] = fresh(grads[output], Layout::contiguous(*node.outputs[output].sizes));
    }
    if (state.runs) step(node, std::move(grads));
  }
  return found;
}

void Pass::survey(const std::vector<Port>& roots, const std::vector<Port>& wanted) {
  std::pmr::vector<State*> all(&state_arena_);
  const auto meet = [&](const Port& port) {
    if (!port.node) return;
    State& state = states_[port.node->number];
    if (state.pending++ > 0) return;
    state.node = port.node.get();
    state.runs = wanted.empty();
    all.push_back(&state);
  };
  for (const Port& root : roots) meet(root);
  for (std::size_t i = 0; i < all.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
    for (const Node::Input& input : all[i]->node->inputs) meet(input.port);
  }
  if (wanted.empty()) return;

  // Walk back from the wanted nodes to all that lead there.
  std::unordered_multimap<std::int64_t, State*> consumers;
  for (State* state : all) {
    for (const Node::Input& input : state->node->inputs) {
      if (input.port.node) consumers.emplace(input.port.node->number, state);
    }
  }
  std::vector<std::int64_t> frontier;
  for (const Port& port : wanted) {
    if (!port.node || !states_.contains(port.node->number)) continue;
    state_of(port).wanted = true;
    frontier.push_back(port.node->number);
  }
  while (!frontier.empty()) {
    auto [consumer, end] = consumers.equal_range(frontier.back());
    for (frontier.pop_back(); consumer != end; ++consumer) {
      if (!std::exchange(consumer->second->runs, true)) frontier.push_back(consumer->second->node->number);
    }
  }
}

void Pass::send(const Port& port, const Ref<Tensor>& grad) {
  State& state = state_of(port);
  if (!state.is_reached()) return;
  state.grads.resize(port.node->outputs.size());
  Ref<Tensor>& total = state.grads[port.output];
  if (grad) total = total && create_graph_ ? model_.run(Op::Add, std::array{total, grad}) : grad;
  if (--state.pending == 0) ready_.emplace(port.node->priority(), &state);
}

/// Shows the gradient of one output to its hooks, then to the tensor that retains it.
void Pass::observe(Node& node, std::size_t output, Ref<Tensor>& grad) {
  const Ref<Hooks> hooks = node.leaf ? node.leaf->hooks : node.outputs[output].hooks;
  const auto seen = [&] { return fresh(grad, Layout::contiguous(*node.outputs[output].sizes)); };
  if (hooks && !hooks->list.empty()) {
    if (grad) grad = seen();
    for (const Ref<Hook>& hook : std::vector(hooks->list)) {
      const loop::Value returned = hook->callback->call({value_of(grad)});
      if (!returned.is_given()) continue;
      const Layout& layout = returned.to_tensor().layout();
      if (!grad) fail("a hook cannot replace a gradient that is None");
      if (layout.sizes != grad->shape.sizes || layout.dtype != grad->shape.dtype) {
        fail("a hook changed a gradient from {} to {}", to_string(grad->shape), to_string(layout));
      }
      grad = tensor_of(returned);
    }
    if (grad && (grad->shape.sizes != *node.outputs[output].sizes || grad->shape.dtype != DType::Float32)) {
      fail("a hook gave its gradient other data");
    }
  }
  const Ref<Tensor> retainer(node.outputs[output].retainer.get());
  if (!retainer || !grad) return;
  const Ref<Tensor> copy = seen();
  retainer->set_grad(retainer->grad ? model_.run(Op::Add, std::array{retainer->grad, copy}) : copy);
}

void Pass::step(Node& node, Tensors grads) {
  std::vector<bool> needed(node.inputs.size());
  for (std::size_t i = 0; i < needed.size(); ++i) needed[i] = is_reached(node.inputs[i].port);
  Tensors results = differentiate(node, std::move(grads), needed);
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i] || !results[i]) continue;
    const Port& port = node.inputs[i].port;
    const Dims& sizes = *node.inputs[i].sizes;
    results[i] = fit(fit(results[i], sizes_of(results[i], sizes), sizes), sizes,
                     *port.node->outputs[port.output].sizes);
  }

  const bool holds = !node.saved.empty() || node.update || node.derivative;
  const bool kept_on_request = retain_graph_ && !create_graph_ && !node.saved.empty();
  node.visited = kept_on_request ? loop::Vertex::Visit::Retained : loop::Vertex::Visit::Released;
  if (!retain_graph_ && holds) {
    node.freed = true;
    node.saved = {};
    node.update = {};
  }
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (needed[i]) send(node.inputs[i].port, results[i]);
  }
}

Tensors Pass::differentiate(Node& node, Tensors grads, const std::vector<bool>& needed) {
  switch (node.role) {
    case Node::Role::Accumulate: accumulate(node, grads[0]); return {};
    case Node::Role::ViewUpdate: return through_view(node, grads[0], needed);
    case Node::Role::Function: return through_function(node, std::move(grads), needed);
    case Node::Role::Op: break;
  }
  for (const Ref<Saved>& value : node.saved) {
    if (value && value->is_detached())
      fail("{} was saved for backward at line {}, and has been detached in place since; use detach()",
           to_string(value->layout), value->born().line);
  }
  const Tensors saved = unpack(node);
  Tensors results(needed.size());
  for (std::size_t i = 0; grads[0] && i < needed.size(); ++i) {
    if (needed[i]) results[i] = create_graph_ ? derive(model_, node, saved, grads[0], i) : token_;
  }
  return results;
}

Tensors Pass::unpack(Node& node) {
  if (node.freed) {
    fail(
        "backward ran a second time through the {} of line {}, whose saved tensors were freed; detach what "
        "is "
        "carried over, or pass retain_graph=True",
        node.name(), node.born().line);
  }
  Tensors tensors;
  tensors.reserve(node.saved.size());
  for (const Ref<Saved>& saved : std::vector(node.saved))
    tensors.push_back(saved ? model_.restore(*saved, &node) : Ref<Tensor>());
  return tensors;
}

void Pass::accumulate(Node& node, const Ref<Tensor>& grad) {
  Tensor& leaf = *node.leaf;
  if (!grad) return;
  if (model_.source_of(leaf).node) fail("a leaf has been moved into the graph by an in-place operation");
  if (!leaf.requires_grad()) return;
  const Dims& sizes = *node.outputs[0].sizes;
  if (sizes != leaf.shape.sizes) {
    // The engine raises here. PyTorch may go on with a `.grad` of the wrong shape, and then grow.
    throw LimitExceeded(
        fmt::format("a gradient of shape {} reaches a leaf to which `.data` has given shape {}",
                    to_string(sizes), to_string(leaf.shape.sizes)));
  }
  if (!leaf.grad) {
    Layout layout = leaf.shape.is_dense() ? dense_like(leaf.shape) : Layout::contiguous(sizes);
    layout.dtype = DType::Float32;
    leaf.set_grad(fresh(grad, layout));
  } else if (create_graph_) {
    leaf.set_grad(model_.run(Op::Add, std::array{leaf.grad, grad}));
  } else {
    model_.run_in_place(Op::Add, std::array{leaf.grad, fresh(grad, Layout::contiguous(sizes))});
  }
}

Tensors Pass::through_view(Node& node, const Ref<Tensor>& grad, const std::vector<bool>& needed) {
  if (!grad) return Tensors(needed.size());
  unpack(node);  // raises if it has run before
  const Ref<Node> update = node.update;
  const std::size_t input = node.updated_input;
  std::vector<bool> needed_inside = needed;
  if (!update->inputs[input].port.node) needed_inside[input] = false;

  const auto& region = std::get<Region>(node.attrs());
  const Ref<Tensor> whole = fresh(grad, {region.base_sizes, region.base_strides});
  const Ref<Tensor> part = model_.run(Op::Extract, {&whole, 1}, region);
  Tensors results = differentiate(*update, {model_.run(Op::Clone, {&part, 1})}, needed_inside);
  if (!needed[input]) return results;
  if (!results[input]) {
    model_.run_in_place(Op::Fill, {&part, 1}, Scalars{});
  } else {
    if (part->shape.is_expanded()) fail("a gradient cannot be written into an expanded view");
    const Ref<Tensor> inner = fit(results[input], sizes_of(results[input], region.sizes), region.sizes);
    if (create_graph_) model_.run_in_place(Op::Copy, std::array{part, inner});
  }
  results[input] = whole;
  return results;
}

Tensors Pass::through_function(Node& node, Tensors grads, const std::vector<bool>& needed) {
  for (std::size_t i = 0; i < grads.size(); ++i) {
    const Node::Output& output = node.outputs[i];
    if (!output.dtype) continue;
    const Layout layout = Layout::contiguous(*output.sizes, *output.dtype);
    grads[i] = grads[i] ? fresh(grads[i], layout) : model_.allocate(layout);
  }
  Tensors results =
      tensors_of(node.derivative->call(values_of(std::move(grads)), [&] { return values_of(unpack(node)); }));
  while (results.size() > needed.size() && !results.back()) results.pop_back();
  if (results.size() != needed.size()) {
    fail("a Function's backward returned {} gradients for {} inputs", results.size(), needed.size());
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i]) continue;
    if (!node.inputs[i].is_tensor)
      fail("a Function's backward returned a gradient for input {}, no tensor", i);
    if (needed[i]) results[i] = model_.run(Op::Cast, {&results[i], 1}, DType::Float32);
  }
  return results;
}

Ref<Tensor> Pass::fresh(const Ref<Tensor>& grad, const Layout& layout) {
  if (!create_graph_) return model_.allocate(layout);
  return model_.run(Op::Restride, {&grad, 1},
                    Region{.base_sizes = layout.sizes, .base_strides = layout.strides});
}

Ref<Tensor> Pass::fit(const Ref<Tensor>& grad, const Dims& from, const Dims& to) {
  if (!expands_to(to, from))
    fail("a gradient of shape {} does not fit an input of shape {}", to_string(from), to_string(to));
  if (!create_graph_) return token_;
  if (from == to) return grad;
  const Ref<Tensor> summed = model_.run(Op::Sum, {&grad, 1}, broadcast_axes(to, from));
  return model_.run(Op::Reshape, {&summed, 1}, Resize{to, Resize::Mode::Untracked});
}

}  // namespace leakloop::model
