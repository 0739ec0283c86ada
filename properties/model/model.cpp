// What the forward direction makes and links: tensors, nodes and saved values.

#include "properties/model/model.h"

#include "properties/model/rows.h"

namespace leakloop::model {
namespace {

const Layout& shape_of(const Ref<Tensor>& tensor) { return tensor->shape; }

void give_source(Tensor& tensor, const Port& port) {
  if (tensor.retains) {
    if (tensor.source.node) tensor.source.node->outputs[tensor.source.output].retainer = {};
    port.node->outputs[port.output].retainer = Weak<Tensor>(tensor);
  }
  tensor.hooks = {};  // those stay with the old node
  tensor.source = port;
  tensor.source_version = value_of(tensor.version);
}

void check_restriction(const Tensor& view) {
  if (view.restriction != nullptr)
    fail("{}, or its base, was modified in place while recording", view.restriction);
}

void check_overlap(Op op, std::span<const Ref<Tensor>> inputs, const Attrs& attrs) {
  check_writable(op, LayoutList(inputs, shape_of), attrs);
  if (inputs.size() == 2 && inputs[0]->storage.get() == inputs[1]->storage.get()) {
    check_no_partial_overlap(inputs[0]->shape, inputs[1]->shape);
  }
}

}  // namespace

void Model::count_work(std::int64_t elements) {
  ++usage_.operations;
  usage_.elements = std::min(usage_.elements + elements, std::int64_t{1} << 62);
}

Ref<Tensor> Model::allocate(const Layout& layout, std::int64_t bytes) {
  Ref<Tensor> tensor = heap_.make<Tensor>(layout, heap_.make<Storage>(usage_.live, bytes));
  tensor->storage->is_inference = is_inference_;
  usage_.peak_bytes = std::max(usage_.peak_bytes, usage_.live.bytes);
  if (usage_.peak_bytes > std::int64_t{1} << 60) throw LimitExceeded("the loop needs more than an exabyte");
  return tensor;
}

Ref<Tensor> Model::allocate(const Layout& layout) {
  count_work(layout.extent());
  return allocate(layout, layout.extent() * size_of(layout.dtype));
}

Ref<Tensor> Model::view_of(Tensor& tensor, const Layout& layout) const {
  Ref<Tensor> view = heap_.make<Tensor>(layout, tensor.storage, tensor.shared_version());
  view->base = tensor.base ? tensor.base : Ref<Tensor>(&tensor);
  view->restriction = grad_enabled_ ? tensor.restriction : "a view made under no_grad";
  view->source_version = value_of(view->version);
  return view;
}

std::size_t Model::HashOfDims::operator()(const Dims& dims) const {
  std::size_t hash = 0;
  for (const std::int64_t size : dims) hash = 31 * hash + static_cast<std::size_t>(size) + 1;
  return hash;
}

const Dims* Model::shared(const Dims& sizes) {
  if (last_shape_ == nullptr || *last_shape_ != sizes) last_shape_ = &*shapes_.insert(sizes).first;
  return last_shape_;
}

Ref<Node> Model::new_node(Node::Role role) {
  ++usage_.recorded;
  return heap_.make<Node>(usage_.live, role, ++nodes_made_);
}

bool Model::tracks(std::span<const Ref<Tensor>> inputs) const {
  return grad_enabled_ && std::ranges::any_of(inputs, [](const Ref<Tensor>& input) {
           return input && input->requires_grad();
         });
}

const Port& Model::source_of(Tensor& tensor) {
  const bool outdated = tensor.base && tensor.source_version != value_of(tensor.version);
  if (outdated && (tensor.source.node || tensor.base->requires_grad())) {
    check_restriction(tensor);
    const Ref<Node> node = new_node(Node::Role::Op);
    node->op = Op::Extract;
    node->own_attrs = std::make_unique<Attrs>(region_of(tensor.shape, tensor.base->shape));
    node->inputs.push_back({port_of(*tensor.base), shared(tensor.base->shape.sizes)});
    node->outputs.push_back({shared(tensor.shape.sizes)});
    give_source(tensor, {node});
  }
  return tensor.source;
}

Port Model::port_of(Tensor& tensor) {
  if (source_of(tensor).node || !tensor.flagged) return tensor.source;
  if (Node* existing = tensor.accumulator.get()) return {Ref<Node>(existing)};
  const Ref<Node> node = new_node(Node::Role::Accumulate);
  node->leaf = Ref<Tensor>(&tensor);
  node->outputs.push_back({shared(tensor.shape.sizes)});
  tensor.accumulator = Weak<Node>(*node);
  return {node};
}

Ref<Saved> Model::save(const Ref<Tensor>& tensor, std::optional<std::size_t> output) {
  if (tensor->storage->is_inference)
    fail("a tensor made under inference_mode cannot be saved for backward; use no_grad, or clone() it");
  ++usage_.recorded;
  Ref<Saved> saved = heap_.make<Saved>(usage_.live, tensor->shape);
  saved->is_output = output.has_value();
  saved->source = output ? Port{{}, *output} : port_of(*tensor);
  saved->was_leaf = !output && !tensor->source.node;
  const std::int64_t version = *tensor->shared_version();
  if (packers.empty() || tensor->shape.is_number) {
    if (!output && rules_ == Rules::PyTorch) {
      saved->original = tensor;
      saved->source = {};
    } else {
      saved->storage = tensor->storage;
    }
    saved->version = tensor->version;
    saved->expected_version = version;
  } else {
    const loop::GradModeScope no_grad(*this, false);
    saved->packed = Ref<Packer>(packers.back())->pack(tensor);
    if (*tensor->version != version) fail("a pack hook modified its input in place");
  }
  return saved;
}

void Model::keep_only_shape(Saved& saved) const {
  if (rules_ == Rules::Engine && !saved.layout.is_number) saved.storage = {};
}

Ref<Tensor> Model::restore(const Saved& saved, Node* owner) {
  if (saved.is_stale()) {
    fail("{} was saved for backward at line {}, and has been modified by an in-place operation since",
         to_string(saved.layout), saved.born().line);
  }
  Ref<Tensor> tensor = saved.original;
  if (!tensor && !saved.packed && !saved.storage) {
    tensor = allocate(dense_like(saved.layout));
    tensor->version = saved.version;
  } else if (!tensor) {
    tensor = saved.packed ? versioned_alias(*saved.packed->unpack())
                          : heap_.make<Tensor>(saved.layout, saved.storage, saved.version);
  }
  if (tensor->shape.sizes != saved.layout.sizes || tensor->shape.dtype != saved.layout.dtype) {
    fail("{} was saved for backward, but {} came back", to_string(saved.layout), to_string(tensor->shape));
  }
  if (saved.packed && saved.was_leaf && saved.source.node) {
    // What a hook gives back for a leaf is a leaf too, whose gradient goes to the original.
    tensor->flagged = true;
    tensor->accumulator = Weak<Node>(*saved.source.node);
  } else if (!saved.original) {
    tensor->source = {saved.is_output ? Ref<Node>(owner) : saved.source.node, saved.source.output};
  }
  return tensor;
}

Ref<Node> Model::link(Op op, std::span<const Ref<Tensor>> inputs, const Attrs& attrs, const Dims& sizes,
                      bool in_place) {
  Ref<Node> node = new_node(Node::Role::Op);
  node->op = op;
  if (attrs.index() > 0) node->own_attrs = std::make_unique<Attrs>(attrs);
  node->outputs = std::vector<Node::Output>(1);
  node->outputs[0].sizes = shared(sizes);
  node->inputs.reserve(inputs.size());
  for (const Ref<Tensor>& input : inputs)
    node->inputs.push_back({port_of(*input), shared(input->shape.sizes)});
  const SavedValues wanted = saved_values(*node);
  if (wanted.bits == 0) return node;

  const SavedValues read = read_values(*node);
  node->saved.resize(inputs.size() + 1);
  for (std::size_t i = inputs.size(); i-- > 0;) {
    if (!wanted.has_input(i)) continue;
    node->saved[i] = save(in_place && i == 0 ? run(Op::Clone, inputs.first(1)) : inputs[i]);
    if (!read.has_input(i)) keep_only_shape(*node->saved[i]);
  }
  return node;
}

void Model::save_result(Node& node, const Ref<Tensor>& result) {
  if (node.saved.empty() || !saved_values(node).has_result()) return;
  node.freed = true;  // a node whose pack hook throws has lost what it needs
  const Ref<Saved> saved = save(result, 0);
  if (!read_values(node).has_result()) keep_only_shape(*saved);
  node.saved.back() = saved;
  node.freed = false;
}

Ref<Tensor> Model::run(Op op, std::span<const Ref<Tensor>> inputs, const Attrs& attrs) {
  const Outcome outcome = infer(op, LayoutList(inputs, shape_of), attrs);
  if (outcome.kind == Outcome::Kind::Same) return inputs[0];
  Ref<Tensor> result;
  std::int64_t elements = 0;
  if (outcome.kind == Outcome::Kind::Fresh) {
    result = allocate(outcome.layout, rules_ == Rules::PyTorch ? outcome.bytes : outcome.shown_bytes());
    elements = std::max(result->shape.numel(), inputs[0]->shape.numel());
  } else {
    result = outcome.kind == Outcome::Kind::View ? view_of(*inputs[0], outcome.layout)
                                                 : heap_.make<Tensor>(outcome.layout, inputs[0]->storage);
  }
  count_work(elements);
  if (is_floating(result->shape.dtype) && tracks(inputs)) {
    const Ref<Node> node = link(op, inputs, attrs, result->shape.sizes, false);
    give_source(*result, {node});
    save_result(*node, result);
  }
  return result;
}

void Model::permit_in_place(Tensor& tensor) {
  if (tensor.base) check_restriction(tensor);
  if (!tensor.requires_grad()) return;
  if (tensor.base && !source_of(*tensor.base).node) {
    fail("a view of a leaf that requires grad is used in an in-place operation");
  }
  if (!tensor.source.node) {  // not brought up to date first, because PyTorch does not
    fail("a leaf that requires grad is used in an in-place operation; update it under no_grad");
  }
}

void Model::rewrite_history(Tensor& tensor, const Port& port, std::size_t input) {
  if (!tensor.base) {
    give_source(tensor, port);
    return;
  }
  Tensor& base = *tensor.base;
  const Ref<Node> node = new_node(Node::Role::ViewUpdate);
  node->own_attrs = std::make_unique<Attrs>(region_of(tensor.shape, base.shape));
  node->update = port.node;
  node->updated_input = input;
  node->inputs = port.node->inputs;
  node->inputs[input] = {port_of(base), shared(base.shape.sizes)};
  node->outputs.push_back({shared(base.shape.sizes)});
  give_source(base, {node});
  source_of(tensor);
}

void Model::run_in_place(Op op, std::span<const Ref<Tensor>> inputs, const Attrs& attrs) {
  Tensor& target = *inputs[0];
  count_work(target.shape.numel());
  if (tracks(inputs)) permit_in_place(target);
  check_overlap(op, inputs, attrs);
  Ref<Node> node;
  if (is_floating(target.shape.dtype) && tracks(inputs)) {
    node = link(op, inputs, attrs, target.shape.sizes, true);
    if (!packers.empty()) check_overlap(op, inputs, attrs);
  }
  if (target.version) ++*target.version;
  if (!node) return;
  rewrite_history(target, {node}, 0);
  save_result(*node, inputs[0]);
}

}  // namespace leakloop::model
