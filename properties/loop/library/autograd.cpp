// Backward, hooks, checkpoints, and the attributes of a tensor that concern gradients.

#include "properties/loop/library/layer.h"
#include "properties/loop/library/protocols.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

/// Calls a function. Unbound `arguments` are filled with those that the machine passes; any others follow.
class Deferred final : public Callback {
 public:
  Deferred(Heap& heap, Interpreter& in, Value function, Values arguments = {})
      : Callback(heap), in_(in), function_(std::move(function)), arguments_(std::move(arguments)) {}

  void visit(HoldVisitor& visitor) override {
    visitor("function", function_.hold);
    for (Value& argument : arguments_) visitor("argument", argument);
  }
  Value call(Values passed) override {
    if (!arguments_.empty()) merge_into(passed);
    return in_.call_back(function_, passed);
  }

 private:
  void merge_into(Values& passed) const {
    Values all;
    all.reserve(arguments_.size() + passed.size());
    auto next = passed.begin();
    for (const Value& argument : arguments_)
      all.push_back(argument.is(Type::Unbound) ? Value(std::move(*next++)) : Value(argument));
    all.insert(all.end(), std::make_move_iterator(next), std::make_move_iterator(passed.end()));
    passed = std::move(all);
  }

  Interpreter& in_;
  Value function_;
  Values arguments_;
};

class SavedHooksGuard final : public Guard {
 public:
  SavedHooksGuard(Heap& heap, Ref<Callback> pack, Ref<Callback> unpack)
      : Guard(heap), pack_(std::move(pack)), unpack_(std::move(unpack)) {}
  void visit(HoldVisitor& visitor) override {
    visitor("pack", pack_);
    visitor("unpack", unpack_);
  }
  void around(Interpreter& in, const std::function<void()>& body) override {
    in.machine().push_saved_hooks(pack_, unpack_);
    ++in.pack_hooks;
    const Finally pop([&] {
      --in.pack_hooks;
      in.machine().pop_saved_hooks();
    });
    body();
  }

 private:
  Ref<Callback> pack_;
  Ref<Callback> unpack_;
};

/// The gradient, retain_graph and create_graph are three arguments in a row, from `first` on.
Values differentiate(Call& c, std::size_t first, std::span<const Value> inputs) {
  BackwardRequest request{.roots = to_tensors(c.in, c[0]),
                          .inputs = {inputs.begin(), inputs.end()},
                          .create_graph = c.flag(first + 2)};
  if (c[first].is_given()) request.grads = c[first].is_tensor() ? Values{c[first]} : c.in.elements(c[first]);
  for (const Value& grad : request.grads) {
    if (grad.is_given()) grad.to_tensor();
  }
  if (c[first + 1].is_given()) request.retain_graph = c.flag(first + 1);
  if (c.in.inference == Interpreter::Inference::On &&
      std::ranges::all_of(request.roots, [&](const Value& root) { return c.machine().requires_grad(root); }))
    unsupported("a backward pass under inference_mode is not in the loop language");
  c.in.step().ran_backward = true;
  Values grads = c.machine().backward(request);
  if (c.in.on_backward) c.in.on_backward(grads);
  return grads;
}

Value backward(Call& c) {
  differentiate(c, 1, {});
  return Value::none();
}

Value grad(Call& c) {
  const Values inputs = to_tensors(c.in, c[1]);
  if (inputs.empty()) fail("grad: there are no inputs");
  Values grads = differentiate(c, 2, inputs);
  if (!c.flag(5) && !std::ranges::all_of(grads, &Value::is_tensor)) {
    fail("grad: an input was not used in the graph; pass allow_unused=True if that is intended");
  }
  return c.in.sequence(Type::Tuple, std::move(grads));
}

Value checkpoint(Call& c) {
  if (c.flag(1, true)) unsupported("checkpoint is in the loop language only with use_reentrant=False");
  if (!c.machine().grad_enabled()) return c.in.call(c[0], c.rest);
  Values tensors;
  Values others = c.rest;
  for (Value& argument : others) {
    if (argument.is_tensor()) tensors.push_back(std::exchange(argument, {}));
  }
  c.machine().push_checkpoint(c.in.heap().make<Deferred>(c.in, c[0], std::move(others)), tensors);
  const Finally pop([&] { c.machine().pop_saved_hooks(); });
  return c.in.call(c[0], c.rest);
}

Value assignable(Interpreter& in, const Value& tensor) {
  if (in.machine().is_inference(tensor.to_tensor()))
    unsupported(
        "assigning `.data` or `.grad` with a tensor made under inference_mode is not in the loop language");
  return tensor;
}

void add_attributes(Library& library) {
  library.property(kTensor, "grad", [](Call& c) { return c.machine().grad(c[0]); }).setter =
      [](Interpreter& in, const Value& tensor, const Value& grad) {
        in.machine().set_grad(tensor, grad.is_given() ? assignable(in, grad) : Value::none());
      };
  library.property(kTensor, "data", [](Call& c) { return c.machine().data(c[0]); }).setter =
      [](Interpreter& in, const Value& tensor, const Value& data) {
        in.machine().set_data(assignable(in, tensor), assignable(in, data));
      };
  library
      .property(kTensor, "requires_grad",
                [](Call& c) { return Value::boolean(c.machine().requires_grad(c[0])); })
      .setter = [](Interpreter& in, const Value& tensor, const Value& wanted) {
    if (!wanted.is(Type::Bool)) fail("requires_grad must be a bool");
    if (!in.machine().is_leaf(tensor)) fail("requires_grad can be assigned only on a leaf");
    in.machine().set_requires_grad(tensor, wanted.integer != 0);
  };
  library.property(kTensor, "is_leaf", [](Call& c) { return Value::boolean(c.machine().is_leaf(c[0])); });
}

void add_methods(Library& library) {
  library.tensor_function("detach", "input", [](Call& c) {
    const Unrecorded guard(c.in, true);
    return c.machine().detach(c.tensor());
  });
  library.mutator({kTensor}, "detach_", "self", [](Call& c) {
    if (c.in.inference == Interpreter::Inference::On) return c[0];  // PyTorch does nothing then.
    const Unrecorded guard(c.in, true);
    c.machine().detach_in_place(c[0]);
    return c[0];
  });
  library.method({kTensor}, "item", "self", [](Call& c) {
    return Value::fraction(c.machine().item(c[0]),
                           is_floating(c[0].layout().dtype) ? Type::OpaqueFloat : Type::OpaqueInt);
  });
  library.mutator({kTensor}, "requires_grad_", "self, requires_grad=", [](Call& c) {
    c.machine().set_requires_grad(c[0], c.flag(1, true));
    return c[0];
  });
  library.mutator({kTensor}, "retain_grad", "self", [](Call& c) {
    c.machine().retain_grad(c[0]);
    return Value::none();
  });
  library.mutator({kTensor}, "register_hook", "self, hook", [](Call& c) {
    return c.machine().register_hook(c[0], c.in.heap().make<Deferred>(c.in, c[1]));
  });
  library.mutator({Type::Handle}, "remove", "self", [](Call& c) {
    if (!remove_forward_hook(c[0])) c.machine().remove_hook(c[0]);
    return Value::none();
  });
  library.mutator({kTensor}, "backward", "self, gradient=, retain_graph=, create_graph=", backward);
}

}  // namespace

void add_autograd(Library& library) {
  add_attributes(library);
  add_methods(library);
  library
      .function("torch.autograd.backward", "tensors, grad_tensors=, retain_graph=, create_graph=", backward)
      .has_effect = true;
  library
      .function("torch.autograd.grad",
                "outputs, inputs, grad_outputs=, retain_graph=, create_graph=, *, allow_unused=", grad)
      .has_effect = true;
  library.function("torch.autograd.graph.saved_tensors_hooks", "pack_hook, unpack_hook", [](Call& c) {
    for (const Value& hook : c.arguments) {  // PyTorch minds at once, even if it would never call one
      if (!hook.is(Type::Function) && !hook.is(Type::Builtin) && !hook.is(Type::Layer))
        hook.mismatch("something to call");
    }
    Heap& heap = c.in.heap();
    const Ref<Callback> pack = heap.make<Deferred>(c.in, c[0]);
    return Value(Type::Guard, heap.make<SavedHooksGuard>(pack, heap.make<Deferred>(c.in, c[1])));
  });
  library
      .function("torch.utils.checkpoint.checkpoint",
                "function, *args, use_reentrant=, preserve_rng_state=", checkpoint)
      .has_effect = true;
}

}  // namespace leakloop::loop
