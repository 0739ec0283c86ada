// The built-in layers of `torch.nn`.

#include <cmath>

#include "properties/loop/library/layer.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

void add_parameter(Call& c, const Value& layer, std::string_view name, const Dims& sizes, std::int64_t fan_in,
                   bool wanted = true) {
  Value parameter = Value::none();
  if (wanted) {
    const double bound = 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(fan_in, 1)));
    // The device is the last argument of each layer that has parameters.
    const PlacementScope scope(c.machine(), to_placement(c.arguments.back(), Placement::Host));
    parameter = c.machine().create(Layout::contiguous(sizes), Initializer::uniform(-bound, bound));
    c.machine().set_requires_grad(parameter, true);
    parameter.as<TensorObject>().is_parameter() = true;
  }
  layer.as<Layer>().add(name, std::move(parameter));
}

Dims feature_counts(Call& c) { return to_sizes(c.in, std::array{Value::whole(c[0].to_integer()), c[1]}); }

Value make_linear(Call& c) {
  const Dims features = feature_counts(c);
  Value layer = make_layer(c, [](Interpreter& in, const Layer& self, const Value& input, const Value&) {
    return linear(in, input.to_tensor(), self.get("weight").to_tensor(), self.get("bias"));
  });
  add_parameter(c, layer, "weight", {features[1], features[0]}, features[0]);
  add_parameter(c, layer, "bias", {features[1]}, features[0], c.flag(2, true));
  return layer;
}

Value make_conv2d(Call& c) {
  const Dims channels = feature_counts(c);
  const Window window = to_window(c.in, c[2], c[3], c[4], {});
  Value layer = make_layer(c, [window](Interpreter& in, const Layer& self, const Value& input, const Value&) {
    return conv2d(in, input.to_tensor(), self.get("weight").to_tensor(), self.get("bias"), window);
  });
  const Dims sizes{channels[1], channels[0], window.kernel[0], window.kernel[1]};
  add_parameter(c, layer, "weight", sizes, sizes.without(0).numel());
  add_parameter(c, layer, "bias", {channels[1]}, sizes.without(0).numel(), c.flag(5, true));
  return layer;
}

Value gru_cell(Interpreter& in, const Layer& self, const Value& input, const Value& given) {
  const Value weight = self.get("weight_hh").to_tensor();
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
  const Values x =
      chunk(in, linear(in, input, self.get("weight_ih").to_tensor(), self.get("bias_ih")), 3, -1);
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

double to_probability(const Call& c, std::size_t i) {
  if (c[i].is_opaque()) unsupported("the probability of dropout cannot depend on a tensor's value");
  const double share = c.number(i, 0.5);
  if (!(share >= 0 && share <= 1))
    fail(ErrorKind::Value, "a probability must be between 0 and 1, not {}", share);
  return share;
}

/// A product with noise, which is what gets saved. PyTorch's fused kernel for a GPU saves a mask of bools
/// instead.
Value dropout(Interpreter& in, const Value& input, double share, bool in_place) {
  if (share == 0 || input.layout().numel() == 0) return input;
  if (!is_floating(input.layout().dtype) && share < 1)
    fail("dropout: expected floating point, got {}", to_string(input.layout()));
  const Placement placement = in.machine().placement_of(input);
  const bool is_fused = is_on_gpu(in) && placement == Placement::Device && !in_place && share < 1;
  Layout layout = share < 1 ? dense_like(input.layout()) : Layout{.dtype = input.layout().dtype};
  if (is_fused) layout.dtype = DType::Bool;
  in.machine().set_placement(placement);
  const Value noise =
      in.machine().create(layout, share < 1 ? Initializer::uniform() : Initializer::constant(0));
  in.machine().set_placement(Placement::WithInputs);
  if (share < 1 && !is_fused)
    combine(in, Op::Div, combine(in, Op::GreaterEqual, noise, share, true), 1 - share, true);
  return run(in, Op::Mul, {input, noise}, {}, in_place);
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
  library.function("torch.nn.Dropout", "p=, inplace=", [](Call& c) {
    return make_layer(c, [share = to_probability(c, 0), in_place = c.flag(1)](
                             Interpreter& in, const Layer& self, const Value& input, const Value&) {
      const Value training = self.get("training");
      return dropout(in, input.to_tensor(), training.is(Type::Unbound) || in.truth(training) ? share : 0,
                     in_place);
    });
  });
}

}  // namespace

Value call_built_in_forward(Interpreter& in, const Layer& self, Values arguments,
                            std::span<const Keyword> keywords) {
  if (!self.forward) fail("this module has no `forward`");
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

void add_layers(Library& library) {
  add_constructors(library);
  library.function("torch.nn.functional.dropout", "input, p=, training=, inplace=", [](Call& c) {
    const double share = to_probability(c, 1);
    return dropout(c.in, c.tensor(), c.flag(2, true) ? share : 0, c.flag(3));
  });
  // A layer that has a field of one of these names gives that instead.
  for (const char* name : {"weight", "bias", "weight_ih", "weight_hh", "bias_ih", "bias_hh"}) {
    library.property(Type::Layer, name,
                     [name](Call&) -> Value { fail(ErrorKind::Attribute, "this layer has no '{}'", name); });
  }
}

}  // namespace leakloop::loop
