#pragma once

// What the built-in layers and the subclasses of `nn.Module` have in common.

#include "properties/loop/library/library.h"

namespace leakloop::loop {

/// Its fields are its attributes: parameters, buffers, other layers and anything else.
struct Layer final : Record {
  using Forward = std::function<Value(Interpreter&, const Layer&, const Value& input, const Value& second)>;

  explicit Layer(Heap& heap, Forward function = {}, std::size_t inputs = 1)
      : Record(heap, "layer"), forward(std::move(function)), max_inputs(inputs) {}
  void visit(HoldVisitor& visitor) override {
    Record::visit(visitor);
    visitor("class", type);
  }

  Forward forward;  ///< It is empty unless the layer, or its base class, is a built-in one.
  std::size_t max_inputs;
  Value type;  ///< the class, if the loop has defined it
  std::vector<std::string_view> buffers;
  bool is_list = false;        ///< whether it is a Sequential or a ModuleList
  bool is_initialised = true;  ///< whether `nn.Module.__init__` has run
};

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
