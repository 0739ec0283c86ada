// The hooks that run before and after a module's `forward`.

#include "properties/loop/library/layer.h"

namespace leakloop::loop {
namespace {

/// As in PyTorch, it keeps neither the module nor the hook alive.
struct ForwardHookHandle final : Object {
  ForwardHookHandle(Heap& heap, Layer& owner, ForwardHook& added) : Object(heap), layer(owner), hook(added) {}
  std::string_view kind() const override { return "hook handle"; }

  Weak<Layer> layer;
  Weak<ForwardHook> hook;
};

Value register_forward_hook(Call& c, bool runs_before) {
  auto& layer = c[0].as<Layer>();
  if (!layer.is_initialised) fail(ErrorKind::Attribute, "a hook is registered before `super().__init__()`");
  const Ref<ForwardHook> hook = c.in.heap().make<ForwardHook>(c[1], runs_before);
  layer.hooks.insert(c.flag(2) ? layer.hooks.begin() : layer.hooks.end(), hook);
  return {Type::Handle, c.in.heap().make<ForwardHookHandle>(layer, *hook)};
}

/// It is a copy, because a hook may add or remove others.
Values forward_hooks_of(Interpreter& in, const Value& layer, bool runs_before) {
  Values functions;
  for (const Ref<ForwardHook>& hook : layer.as<Layer>().hooks) {
    if (hook->runs_before == runs_before) functions.push_back(hook->function);
  }
  in.charge(std::ssize(functions));
  in.note(std::ssize(functions), 0);
  return functions;
}

}  // namespace

Value call_with_hooks(Interpreter& in, const Value& layer, Values arguments, std::vector<Keyword> keywords) {
  Value inputs = in.sequence(Type::Tuple, std::move(arguments));
  for (const Value& hook : forward_hooks_of(in, layer, true)) {
    const Value result = in.call(hook, {layer, inputs});
    if (result.is_given()) inputs = result.is(Type::Tuple) ? result : in.sequence(Type::Tuple, {result});
  }
  Value output = call_forward(in, layer, in.elements(inputs), std::move(keywords));
  for (const Value& hook : forward_hooks_of(in, layer, false)) {
    if (Value result = in.call(hook, {layer, inputs, output}); result.is_given()) output = std::move(result);
  }
  return output;
}

bool remove_forward_hook(const Value& handle) {
  const auto* own = dynamic_cast<const ForwardHookHandle*>(handle.hold.object());
  if (Layer* layer = own != nullptr ? own->layer.get() : nullptr) {
    const ForwardHook* removed = own->hook.get();
    std::erase_if(layer->hooks, [&](const Ref<ForwardHook>& hook) { return hook.get() == removed; });
  }
  return own != nullptr;
}

void add_forward_hooks(Library& library) {
  for (const bool runs_before : {false, true}) {
    library.mutator(
        {Type::Layer}, runs_before ? "register_forward_pre_hook" : "register_forward_hook",
        "self, hook, *, prepend=", [runs_before](Call& c) { return register_forward_hook(c, runs_before); });
  }
}

}  // namespace leakloop::loop
