// The layers of `torch.nn`.

#include <cmath>

#include "properties/loop/library/protocols.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

/// Its fields are its parameters, or the layers in it.
struct Layer final : Record {
  using Forward = std::function<Value(Interpreter&, const Layer&, const Value& input, const Value& second)>;

  Layer(Heap& heap, Forward function, std::size_t inputs)
      : Record(heap, "layer"), forward(std::move(function)), max_inputs(inputs) {}

  Forward forward;
  std::size_t max_inputs;
};

Value make_layer(Call& c, Layer::Forward forward, std::size_t inputs = 1) {
  return {Type::Layer, c.in.heap().make<Layer>(std::move(forward), inputs)};
}

void add_parameter(Call& c, const Value& layer, std::string_view name, const Dims& sizes, std::int64_t fan_in,
                   bool wanted = true) {
  Value parameter = Value::none();
  if (wanted) {
    const double bound = 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(fan_in, 1)));
    parameter = c.machine().create(Layout::contiguous(sizes), Initializer::uniform(-bound, bound));
    c.machine().set_requires_grad(parameter, true);
  }
  layer.as<Layer>().add(name, std::move(parameter));
}

Dims feature_counts(Call& c) { return to_sizes(c.in, std::array{Value::whole(c[0].to_integer()), c[1]}); }

Value make_linear(Call& c) {
  const Dims features = feature_counts(c);
  Value layer = make_layer(c, [](Interpreter& in, const Layer& self, const Value& input, const Value&) {
    return linear(in, input.to_tensor(), self.get("weight"), self.get("bias"));
  });
  add_parameter(c, layer, "weight", {features[1], features[0]}, features[0]);
  add_parameter(c, layer, "bias", {features[1]}, features[0], c.flag(2, true));
  return layer;
}

Value make_conv2d(Call& c) {
  const Dims channels = feature_counts(c);
  const Window window = to_window(c.in, c[2], c[3], c[4], {});
  Value layer = make_layer(c, [window](Interpreter& in, const Layer& self, const Value& input, const Value&) {
    return conv2d(in, input.to_tensor(), self.get("weight"), self.get("bias"), window);
  });
  const Dims sizes{channels[1], channels[0], window.kernel[0], window.kernel[1]};
  add_parameter(c, layer, "weight", sizes, sizes.without(0).numel());
  add_parameter(c, layer, "bias", {channels[1]}, sizes.without(0).numel(), c.flag(5, true));
  return layer;
}

Value gru_cell(Interpreter& in, const Layer& self, const Value& input, const Value& given) {
  const Value weight = self.get("weight_hh");
  if (input.to_tensor().rank() < 1 || input.rank() > 2 ||
      (given.is_given() && given.to_tensor().rank() != input.rank())) {
    fail(ErrorKind::Value, "GRUCell: the input and the state must both have 1 or 2 dimensions");
  }
  Dims sizes = input.sizes();
  sizes[sizes.rank() - 1] = weight.rank() == 2 ? weight.sizes()[1] : 0;
  const Value state = given.is_given() ? given : in.machine().create(Layout::contiguous(sizes), {});
  if (state.sizes() != sizes) {
    fail("GRUCell: a state of shape {} does not match an input of shape {}", to_string(state.sizes()),
         to_string(input.sizes()));
  }
  const Values x = chunk(in, linear(in, input, self.get("weight_ih"), self.get("bias_ih")), 3, -1);
  const Values h = chunk(in, linear(in, state, weight, self.get("bias_hh")), 3, -1);
  if (x.size() != 3 || h.size() != 3) fail("GRUCell: its weights no longer have three gates");
  const Value reset = run_in_place(in, Op::Sigmoid, {run(in, Op::Add, {x[0], h[0]})});
  const Value keep = run_in_place(in, Op::Sigmoid, {run(in, Op::Add, {x[1], h[1]})});
  // Saving the slice itself would pin all three gates.
  const Value recalled = run(in, Op::Mul, {reset, run(in, Op::Clone, {h[2]})});
  const Value proposal = run_in_place(in, Op::Tanh, {run(in, Op::Add, {x[2], recalled})});
  return run_in_place(in, Op::Add, {run(in, Op::Mul, {run(in, Op::Sub, {state, proposal}), keep}), proposal});
}

Value make_gru_cell(Call& c) {
  const Dims features = feature_counts(c);
  const std::int64_t hidden = features[1];
  const std::int64_t gates = Dims{3, hidden}.numel();
  Value layer = make_layer(c, gru_cell, 2);
  add_parameter(c, layer, "weight_ih", {gates, features[0]}, hidden);
  add_parameter(c, layer, "weight_hh", {gates, hidden}, hidden);
  add_parameter(c, layer, "bias_ih", {gates}, hidden, c.flag(2, true));
  add_parameter(c, layer, "bias_hh", {gates}, hidden, c.flag(2, true));
  return layer;
}

Value make_sequential(Call& c) {
  Value layer = make_layer(c, [](Interpreter& in, const Layer& self, const Value& input, const Value&) {
    Value value = input;
    for (const auto& [name, child] : self.fields) value = in.call(child.value, {std::move(value)});
    return value;
  });
  for (const Value& child : c.rest) {
    if (!child.is(Type::Layer)) child.mismatch("a layer");
    layer.as<Layer>().add("layer", child);
  }
  return layer;
}

/// A layer without parameters that applies one op.
Value make_op_layer(Call& c, Op op, const Attrs& attrs = {}, bool in_place = false) {
  return make_layer(c, [=](Interpreter& in, const Layer&, const Value& input, const Value&) {
    return run(in, op, {input.to_tensor()}, attrs, in_place);
  });
}

void add_constructors(Library& library) {
  library.function("torch.nn.Linear", "in_features, out_features, bias=, device=", make_linear);
  library.function(
      "torch.nn.Conv2d",
      "in_channels, out_channels, kernel_size, stride=, padding=, *, bias=, device=", make_conv2d);
  library.function("torch.nn.GRUCell", "input_size, hidden_size, bias=, device=", make_gru_cell);
  library.function("torch.nn.Sequential", "*layers", make_sequential);
  library.function("torch.nn.ReLU",
                   "inplace=", [](Call& c) { return make_op_layer(c, Op::Relu, {}, c.flag(0)); });
  library.function("torch.nn.Tanh", "", [](Call& c) { return make_op_layer(c, Op::Tanh); });
  library.function("torch.nn.Sigmoid", "", [](Call& c) { return make_op_layer(c, Op::Sigmoid); });
  library.function("torch.nn.AvgPool2d", "kernel_size, stride=, padding=", [](Call& c) {
    return make_op_layer(c, Op::AvgPool, to_window(c.in, c[0], c[1], c[2], c[0]));
  });
  library.function("torch.nn.LeakyReLU", "negative_slope=, inplace=", [](Call& c) {
    return make_layer(c, [slope = c.number(0, 0.01), in_place = c.flag(1)](Interpreter& in, const Layer&,
                                                                           const Value& input, const Value&) {
      return leaky_relu(in, input.to_tensor(), slope, in_place);
    });
  });
  library.function("torch.nn.MSELoss", "*, reduction=", [](Call& c) {
    const auto forward = [reduction = to_reduction(c[0])](Interpreter& in, const Layer&, const Value& input,
                                                          const Value& target) {
      return run(in, Op::MseLoss, {input.to_tensor(), target.to_tensor()}, reduction);
    };
    return make_layer(c, forward, 2);
  });
}

}  // namespace

Value call_layer(Interpreter& in, const Value& layer, Values arguments, std::span<const Keyword> keywords) {
  const auto& self = layer.as<Layer>();
  const std::size_t count = arguments.size();
  arguments.resize(std::max<std::size_t>(count, 2));
  for (const Keyword& keyword : keywords) {
    const bool second = self.max_inputs == 2 && (keyword.name == "hx" || keyword.name == "target");
    if (!second && keyword.name != "input")
      fail(ErrorKind::Type, "a layer has no argument '{}'", keyword.name);
    arguments[second ? 1 : 0] = keyword.value;
  }
  if (count > self.max_inputs || arguments[0].is(Type::Unbound)) {
    fail(ErrorKind::Type, "a layer of {} inputs was given {}", self.max_inputs, count);
  }
  return self.forward(in, self, arguments[0], arguments[1]);
}

Value child_layer(Interpreter& in, const Value& layer, const Value& index) {
  const auto& fields = layer.as<Layer>().fields;
  if (fields.empty() || fields[0].first != "layer") layer.mismatch("a Sequential");
  if (index.is(Type::Slice)) unsupported("slicing a Sequential is not in the loop language");
  return fields[resolve_index(in, index, std::ssize(fields))].second.value;
}

Values parameters_of(Interpreter& in, const Value& layer) {
  Values parameters;
  const std::uint64_t seen = in.heap().fresh_marks();  // a layer used twice counts once
  for (Values pending{layer}; !pending.empty();) {
    const Value next = std::move(pending.back());
    pending.pop_back();
    in.charge(1);
    if (!next.hold || std::exchange(next.hold.object()->mark, seen) == seen) continue;
    if (next.is_tensor()) {
      parameters.push_back(next);
      continue;
    }
    const auto& fields = next.as<Layer>().fields;
    for (std::size_t i = fields.size(); i-- > 0;) pending.push_back(fields[i].second.value);
  }
  return parameters;
}

void add_layers(Library& library) {
  constexpr auto kLayer = Type::Layer;
  add_constructors(library);
  for (const char* name : {"weight", "bias", "weight_ih", "weight_hh", "bias_ih", "bias_hh"}) {
    library.property(kLayer, name, [name](Call& c) {
      Value parameter = c[0].as<Layer>().get(name);
      if (parameter.is(Type::Unbound)) fail(ErrorKind::Attribute, "this layer has no '{}'", name);
      return parameter;
    });
  }
  library.method({kLayer}, "parameters", "self",
                 [](Call& c) { return c.in.sequence(Type::Tuple, parameters_of(c.in, c[0])); });
  library.mutator({kLayer}, "zero_grad", "self, set_to_none=", [](Call& c) {
    zero_grad(c.in, parameters_of(c.in, c[0]), c.flag(1, true));
    return Value::none();
  });
  library.mutator({kLayer}, "requires_grad_", "self, requires_grad=", [](Call& c) {
    for (const Value& parameter : parameters_of(c.in, c[0]))
      c.machine().set_requires_grad(parameter, c.flag(1, true));
    return c[0];
  });
  // No layer here behaves differently in training, and there is one device.
  const auto self = [](Call& c) { return c[0]; };
  library.method({kLayer}, "train", "self, mode=", self);
  library.method({kLayer}, "eval", "self", self);
  library.method({kLayer}, "to", "self, device=", self);
}

}  // namespace leakloop::loop
