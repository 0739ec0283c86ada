// The model's side of the calls on a single tensor.

#include "properties/model/model.h"

namespace leakloop::model {
namespace {

using loop::Value;

struct Handle final : loop::Object {
  Handle(Heap& heap, Hooks& list, Hook& entry) : Object(heap), hooks(list), hook(entry) {}
  std::string_view kind() const override { return "hook handle"; }
  bool is_inert() const override { return hook.get() == nullptr; }

  Weak<Hooks> hooks;
  Weak<Hook> hook;
};

}  // namespace

Value Model::create(const Layout& layout, const Initializer& /*initializer*/) {
  return value_of(allocate(layout));
}

Value Model::apply(Op op, std::span<const Value> inputs, const Attrs& attrs) {
  if (inputs.size() > 2) return value_of(run(op, tensors_of(inputs), attrs));
  const std::array pair{tensor_of(inputs.front()), tensor_of(inputs.back())};
  return value_of(run(op, std::span(pair).first(inputs.size()), attrs));
}

void Model::apply_in_place(Op op, std::span<const Value> inputs, const Attrs& attrs) {
  run_in_place(op, tensors_of(inputs), attrs);
}

loop::Values Model::split(const Value& tensor, std::span<const Range> ranges) {
  Values pieces;
  for (const Range& range : ranges) {
    pieces.push_back(apply(Op::Slice, {&tensor, 1}, range));
    if (grad_enabled_) pieces.back().as<Tensor>().restriction = "one of several views from one op";
  }
  if (rules_ == Rules::PyTorch && !pieces.empty() && pieces[0].as<Tensor>().source.node) {
    const Ref<SiblingHooks> siblings = heap_.make<SiblingHooks>();
    for (const Value& piece : pieces) piece.as<Tensor>().source.node->siblings = siblings;
  }
  return pieces;
}

double Model::item(const Value& tensor) {
  if (tensor.layout().numel() != 1)
    fail("item: a tensor of shape {} is no single number", to_string(tensor.sizes()));
  return 0;
}

Value Model::detach(const Value& tensor) { return unlocked(versioned_alias(tensor.as<Tensor>())); }

void Model::detach_in_place(const Value& tensor) {
  auto& self = tensor.as<Tensor>();
  if (self.base) fail("a view cannot be detached in place; use detach()");
  self.flagged = false;
  self.source = {};
}

void Model::set_data(const Value& tensor, const Value& data) {
  auto& self = tensor.as<Tensor>();
  if (self.requires_grad() && !is_floating(data.layout().dtype)) {
    fail("the data of a tensor that requires grad must be floating point");
  }
  self.shape = data.layout();
  self.storage = data.as<Tensor>().storage;
}

void Model::set_grad(const Value& tensor, const Value& grad) {
  if (grad.hold.object() == tensor.hold.object()) fail("a tensor cannot be its own grad");
  if (grad.is_tensor() && (grad.sizes() != tensor.sizes() || grad.layout().dtype != tensor.layout().dtype)) {
    fail("a grad of {} cannot be assigned to {}", to_string(grad.layout()), to_string(tensor.layout()));
  }
  tensor.as<Tensor>().set_grad(tensor_of(grad));
}

void Model::set_requires_grad(const Value& tensor, bool wanted) {
  if (wanted && !is_floating(tensor.layout().dtype)) fail("only floating point tensors can require grad");
  if (!wanted && !is_leaf(tensor)) fail("requires_grad can be switched off only on a leaf; use detach()");
  if (wanted && is_inference(tensor) && !is_inference_)
    fail("a tensor made under inference_mode cannot require grad outside it");
  tensor.as<Tensor>().flagged = wanted;
}

void Model::retain_grad(const Value& tensor) {
  auto& self = tensor.as<Tensor>();
  if (!self.requires_grad()) fail("retain_grad needs a tensor that requires grad");
  if (is_leaf(tensor) || std::exchange(self.retains, true)) return;
  self.source.node->outputs[self.source.output].retainer = Weak<Tensor>(self);
}

Value Model::register_hook(const Value& tensor, Ref<loop::Callback> hook) {
  auto& self = tensor.as<Tensor>();
  if (!self.requires_grad()) fail("a hook cannot be registered on a tensor that does not require grad");
  if (!self.hooks) {
    Ref<Hooks>& list = is_leaf(tensor) ? self.hooks : self.source.node->outputs[self.source.output].hooks;
    if (!list) {
      list = heap_.make<Hooks>();
      if (self.source.node && self.source.node->siblings) self.source.node->siblings->lists.push_back(list);
    }
    self.hooks = list;
  }
  self.hooks->list.push_back(heap_.make<Hook>(usage_.live, std::move(hook)));
  return {loop::Type::Handle, heap_.make<Handle>(*self.hooks, *self.hooks->list.back())};
}

void Model::remove_hook(const Value& handle) {
  const Ref<Hooks> hooks(handle.as<Handle>().hooks.get());
  const Ref<Hook> hook(handle.as<Handle>().hook.get());
  if (hooks) std::erase_if(hooks->list, [&](const Ref<Hook>& entry) { return entry.get() == hook.get(); });
}

}  // namespace leakloop::model
