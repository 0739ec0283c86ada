#pragma once

// What the built-in layers and the subclasses of `nn.Module` have in common.

#include "properties/loop/library/library.h"

namespace leakloop::loop {

struct ForwardHook final : Object {
  ForwardHook(Heap& heap, Value callee, bool before)
      : Object(heap), function(std::move(callee)), runs_before(before) {}
  std::string_view kind() const override { return "hook"; }
  void visit(HoldVisitor& visitor) override { visitor("function", function); }
  std::uint64_t fingerprint() const override { return runs_before ? 1 : 2; }

  Value function;
  bool runs_before;
};

/// Its fields are its attributes: parameters, buffers, other layers and anything else.
struct Layer final : Record {
  using Forward = std::function<Value(Interpreter&, const Layer&, const Value& input, const Value& second)>;

  explicit Layer(Heap& heap, Forward function = {}, std::size_t inputs = 1)
      : Record(heap, "layer"), forward(std::move(function)), max_inputs(inputs) {}
  void visit(HoldVisitor& visitor) override {
    Record::visit(visitor);
    visitor("class", type);
    for (Ref<ForwardHook>& hook : hooks) visitor("_forward_hooks", hook);
  }

  Forward forward;  ///< It is empty unless the layer, or its base class, is a built-in one.
  std::size_t max_inputs;
  Value type;  ///< the class, if the loop has defined it
  std::vector<std::string_view> buffers;
  std::vector<Ref<ForwardHook>> hooks;
  bool is_list = false;        ///< whether it is a Sequential or a ModuleList
  bool is_initialised = true;  ///< whether `nn.Module.__init__` has run
};

inline Value make_layer(Call& c, Layer::Forward forward, std::size_t inputs = 1) {
  return {Type::Layer, c.in.heap().make<Layer>(std::move(forward), inputs)};
}

/// Calls the layer's own `forward`, or else the built-in one.
Value call_forward(Interpreter& in, const Value& layer, Values arguments, std::vector<Keyword> keywords);
Value call_with_hooks(Interpreter& in, const Value& layer, Values arguments, std::vector<Keyword> keywords);
/// Returns false if the handle is that of a tensor's hook.
bool remove_forward_hook(const Value& handle);

/// Runs the layers in a Sequential one after the other.
Value run_in_sequence(Interpreter& in, const Layer& sequential, const Value& input, const Value& unused);
/// Calls the built-in `forward`.
Value call_built_in_forward(Interpreter& in, const Layer& self, Values arguments,
                            std::span<const Keyword> keywords);

/// The layer and all the layers in it, each once, and each before those in it.
Values modules_of(Interpreter& in, const Value& layer);
/// Stores an attribute by the rules of `nn.Module`.
void set_layer_attribute(Layer& layer, std::string_view name, const Value& value);
/// Adds a Sequential's arguments, which are layers or one dict of them.
void add_to_sequential(Interpreter& in, Layer& sequential, const Values& arguments);

}  // namespace leakloop::loop
