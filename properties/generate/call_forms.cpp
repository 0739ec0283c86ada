// Expressions that call something defined in the set-up: functions, custom Functions, layers, modules and
// dicts.

#include "properties/generate/draft.h"

namespace leakloop::generate {
namespace {

using S = const Dims&;

/// A function from one tensor of `shape` to another.
Text define_function(Draft& d, S shape) {
  if (d.random.percent(25))
    return fill("(lambda x, k=$: x.$() * k)", {d.tensor(shape), d.random.of({"tanh", "sin", "clone"})});
  const Text name = d.fresh_name("f");
  const std::array parameters{d.fresh_name("x")};
  d.in_set_up([&] {
    d.function(fill("def $($, k=2)", {name, parameters[0]}), parameters, shape, [&] {
      const bool tracked = d.tracked;
      for (int count = d.depth > 1 ? 0 : d.random.of({0, 0, 1, 2}); count > 0; --count) d.statement();
      d.tracked = tracked;
      d.line(fill("return $ $ $", {d.tensor(shape), d.random.of({"*", "+"}),
                                   parameters[0] + d.random.of({"", ".exp()", " * k"})}));
    });
  });
  return name;
}

Text call(Draft& d, S shape) {
  const Text function = define_function(d, shape);
  Text text = fill("$($$)", {function, d.tensor(shape), d.random.of({"", "", ", k=3"})});
  return d.random.percent(25) ? fill("$($)", {function, text}) : text;
}

Text checkpointed(Draft& d, S shape) {
  // A function that depends on the loop's state may do something else when it is recomputed.
  if (d.has(Feature::Branches) && d.random.percent(25))
    return fill("checkpoint(lambda x: x.exp() if $ else x + 1, $, use_reentrant=False)",
                {d.condition(), d.tensor(shape)});
  return fill("checkpoint($, $, use_reentrant=False)", {define_function(d, shape), d.tensor(shape)});
}

void write_forward(Draft& d, const std::array<Text, 2>& inputs, int outputs, const Text& saved) {
  const bool dirty = outputs == 1 && d.has(Feature::InPlace) && d.random.percent(30);
  if (dirty) {
    d.line(fill("y = $.mul_(2)", {inputs[0]}));
    d.line("ctx.mark_dirty(y)");
  } else {
    d.line("y = " + d.random.of({fill("$ * $", {inputs[0], inputs[1]}), inputs[0] + ".exp()",
                                 inputs[0] + ".clone()", inputs[0], inputs[0] + "[...]"}));
  }
  if (!saved.empty()) d.line(fill("ctx.save_for_backward($)", {saved}));
  if (d.random.percent(20))
    d.line("ctx.kept = " + d.random.of({inputs[1], Text("y"), Text("y.detach()"), Text("2")}));
  d.line(outputs == 1 ? "return y" : fill("return y, $ + 1", {inputs[1]}));
}

/// In a Function's backward, this gets the gradient `g` from a backward pass of its own.
void differentiate_inside(Draft& d) {
  d.block("with torch.enable_grad()", [&] {
    d.line("z = g.detach().requires_grad_()");
    d.line(fill("(g,) = torch.autograd.grad(z.tanh(), z, g$)", {backward_options(d)}));
  });
}

Text custom_function(Draft& d, S shape) {
  const Text name = d.fresh_name("Op");
  const std::array inputs{d.fresh_name("x"), d.fresh_name("x")};
  const int outputs = d.random.of({1, 1, 2});
  const Text saved =
      d.random.of({Text(), inputs[0], Text("y"), inputs[0] + ", " + inputs[1], "y, " + inputs[1]});
  d.in_set_up([&] {
    d.block(fill("class $(torch.autograd.Function)", {name}), [&] {
      d.line("@staticmethod");
      d.block(fill("def forward(ctx, $, $)", {inputs[0], inputs[1]}),
              [&] { write_forward(d, inputs, outputs, saved); });
      d.line("@staticmethod");
      d.block(outputs == 1 ? "def backward(ctx, g)" : "def backward(ctx, g, h)", [&] {
        const bool reads = !saved.empty() && d.random.percent(80);
        for (int count = reads ? d.random.of({1, 1, 1, 2}) : 0; count > 0; --count)
          d.line("s, *others = ctx.saved_tensors");
        if (d.has(Feature::Exceptions) && d.random.percent(10))
          d.block("if " + d.condition(), [&] { d.line("raise RuntimeError"); });
        if (d.has(Feature::Backward) && d.random.percent(10)) differentiate_inside(d);
        d.line(fill("return $, $",
                    {reads ? "g * s" : "g",
                     d.random.of({"None", "None, None", "g", "g", "g if ctx.needs_input_grad[1] else None",
                                  outputs == 1 ? "g * 2" : "h"})}));
      });
    });
  });
  const auto apply = [&](const Text& first) {
    return fill("$.apply($, $)$",
                {name, first, d.tensor(shape), outputs == 1 ? "" : d.random.of({"[0]", "[1]"})});
  };
  const Variable* own = d.find([&](const Variable& v) {
    return v.kind == Variable::Kind::Tensor && v.shape == shape && !v.parameter;
  });
  const Text once = apply(own != nullptr && d.random.percent(50)
                              ? d.use(*own)
                              : fill(d.has(Feature::InPlace) ? "$.clone()" : "$", {d.tensor(shape)}));
  return d.random.percent(35) ? apply(once) : once;
}

Text layer(Draft& d, S shape) {
  const auto make = [&](const Text& constructor) {
    d.tracked |= constructor.find("Linear") != Text::npos || constructor.find("Conv") != Text::npos ||
                 constructor.find("GRU") != Text::npos;
    return d.declare_in_set_up({d.fresh_name("m"), Variable::Kind::Layer}, constructor).name;
  };
  if (shape.empty()) {
    const Dims source = d.shape();
    return fill("$($, $)", {make("nn.MSELoss()"), d.tensor(source), d.tensor(source)});
  }
  if (shape.numel() == 0) return "";
  Dims source = shape;
  const Text bias = d.random.of({"", "", ", bias=False"});
  if (shape.rank() == 4 && d.random.percent(70)) {
    const bool pools = d.random.percent(30);
    for (const int dim : {2, 3}) source[dim] = pools ? 2 * shape[dim] : shape[dim] + 1;
    return fill("$($)",
                {make(pools ? "nn.AvgPool2d(2)"
                            : fill("nn.Conv2d($, $, 2$)", {number(shape[1]), number(shape[1]), bias})),
                 d.tensor(source)});
  }
  source[shape.rank() - 1] = std::max<std::int64_t>(d.size(), 1);
  const Text features = fill("($, $$)", {number(source.back()), number(shape.back()), bias});
  if (shape.rank() == 2 && d.random.percent(25)) {
    return fill("$($$)", {make("nn.GRUCell" + features), d.tensor(source),
                          d.random.percent(80) ? ", " + d.tensor(shape) : ""});
  }
  if (d.random.percent(50)) return fill("$($)", {make("nn.Linear" + features), d.tensor(source)});
  const Text activation =
      d.random.of({"ReLU()", "ReLU(inplace=True)", "LeakyReLU()", "LeakyReLU(0.1, inplace=True)", "Tanh()",
                   "Sigmoid()", "Dropout()", "Dropout(0.1).eval()"});
  return fill("$($)",
              {make(fill("nn.Sequential(nn.Linear$, nn.$)", {features, activation})), d.tensor(source)});
}

/// A layer with a hook, which may keep what it sees, or replace it.
Text hooked_layer(Draft& d, S shape) {
  const Text layer =
      d.declare_in_set_up({d.fresh_name("m"), Variable::Kind::Layer}, d.random.of({"nn.Tanh()", "nn.ReLU()"}))
          .name;
  const bool runs_before = d.random.percent(30);
  const Text seen =
      (runs_before ? "x[0]" : d.random.of({"y", "y", "x[0]"})) + Text(d.random.of({"", "", ".detach()"}));
  const Text body = d.random.percent(60) ? fill("$.append($)", {d.some_container(shape).name, seen})
                                         : d.random.of({Text("None"), seen + ".exp()"});
  const Text registration = fill(runs_before ? "$.register_forward_pre_hook(lambda m, x, k=$: $)"
                                             : "$.register_forward_hook(lambda m, x, y, k=$: $)",
                                 {layer, d.random.percent(70) ? "0" : d.constant(shape), body});
  Text call = fill("$($)", {layer, d.tensor(shape)});
  if (d.random.percent(60)) {
    d.in_set_up([&] { d.line(registration); });
    return call;
  }
  return fill(d.random.percent(70) ? "(lambda h, y: (h.remove(), y)[1])($, $)" : "($, $)[1]",
              {registration, call});
}

/// Uses a layer's parameter directly, as weight decay and tied weights do.
Text layer_parameter(Draft& d, S shape) {
  const bool is_cell = d.random.percent(40);
  const Text layer =
      d.declare_in_set_up(
           {d.fresh_name("m"), Variable::Kind::Layer},
           fill("nn.$(2, 1)$", {is_cell ? "GRUCell" : "Linear", d.random.of({"", ".train()", ".eval()"})}))
          .name;
  const Text parameter = is_cell ? d.random.of({"weight_ih", "weight_hh", "bias_ih", "bias_hh"})
                                 : d.random.of({"weight", "bias"});
  d.tracked = true;
  return fill("($ + $.$.sum())", {d.tensor(shape), layer, parameter});
}

/// In a module's `forward`, this keeps something of `h` on the module, and may use what the last call has
/// kept.
void keep_state(Draft& d, const Text& state) {
  const Text value = Text("h") + d.random.of({"", "", ".detach()", ".exp()", "[...]"});
  const auto store = [&] {
    d.line(d.random.of({fill("$ = $", {state, value}), fill("$ = 0.9 * $ + $", {state, state, value}),
                        fill("$ = $.detach() + $", {state, state, value}), fill("$ += $", {state, value}),
                        fill("self.kept_all.append($)", {value}), Text("self.kept_method = self.forward")}));
  };
  d.random.percent(25) ? d.block("if self.training", store) : store();
  d.line("return " + d.random.of({Text("h"), "h * " + state, state + ".clone()"}));
}

Text stateful_module(Draft& d, S shape) {
  const Text name = d.fresh_name("Net");
  const Text input = d.fresh_name("x");
  const Text zeros = fill("torch.zeros($)", {sizes(shape)});
  const Text parameter = fill("nn.Parameter(torch.rand($))", {sizes(shape)});
  const bool has_list = d.random.percent(30);
  d.in_set_up([&] {
    d.block(fill("class $(nn.Module)", {name}), [&] {
      d.block("def __init__(self)", [&] {
        d.line("super().__init__()");
        d.line(d.random.of({"self.kept_scale = " + parameter,
                            fill("self.register_parameter('kept_scale', $)", {parameter})}));
        d.line(d.random.of({"self.kept = " + zeros, fill("self.register_buffer('kept', $)", {zeros})}));
        d.line(Text("self.kept_all = ") + d.random.of({"[]", "deque(maxlen=2)"}));
        if (has_list) d.line("self.add_module('kept_layers', nn.ModuleList([nn.Tanh()]).append(nn.ReLU()))");
      });
      d.block(fill("def forward(self, $)", {input}), [&] {
        d.line(fill("h = $ * self.kept_scale", {input}));
        if (has_list) d.block("for layer in self.kept_layers", [&] { d.line("h = layer(h)"); });
        keep_state(d, "self.kept");
      });
    });
  });
  const Text module = d.declare_in_set_up({d.fresh_name("m"), Variable::Kind::Layer},
                                          name + d.random.of({"()", "()", "().eval()"}))
                          .name;
  d.tracked = true;
  return fill("$($)", {module, d.tensor(shape)});
}

/// Passes a tensor through a dict, which may keep it, or give back one that it has kept.
Text through_dict(Draft& d, S shape) {
  const Text dict = d.fresh_name("d");
  const Text first = d.constant(shape);
  d.in_set_up([&] {
    d.line(fill(d.random.of({"$ = {0: $}", "$ = OrderedDict([(0, $)])", "$ = dict({0: $})"}), {dict, first}));
  });
  const Text key = d.random.of({Text("0"), d.counter, d.counter + " % 2", fill("str($ % 2)", {d.counter}),
                                fill("'k{}'.format($ % 2)", {d.counter})});
  const Text value = d.tensor(shape);
  if (d.random.percent(30)) return fill("$.setdefault($, $)", {dict, key, value});
  const Text read = d.random.of({"$[0]", "$.get(0)", "$.pop(list($.keys())[0])", "$.popitem()[1]",
                                 "sum($.values())", "[x for k, x in $.items()][-1]"});
  if (d.random.percent(10)) return fill("($.clear(), $.setdefault($, $))[1]", {dict, dict, key, value});
  return fill(
      "($.update({$: $}), $)[1]",
      {dict, key, value, std::ranges::count(read, '$') > 1 ? fill(read, {dict, dict}) : fill(read, {dict})});
}

Text gradient_attribute(Draft& d, S shape) {
  const Variable* found = d.find([&](const Variable& v) { return v.parameter && v.shape == shape; });
  if (found == nullptr) return "";
  return fill("($.grad if $.grad is not None else $)", {found->name, found->name, d.constant(shape)});
}

}  // namespace

std::span<const ExpressionForm> call_forms() {
  static constexpr auto kForms = std::to_array<ExpressionForm>({
      {Feature::Definitions, 6, call, "call"},
      {Feature::Checkpoints, 8, checkpointed, "checkpointed"},
      {Feature::CustomFunctions, 8, custom_function, "custom_function"},
      {Feature::Layers, 12, layer, "layer"},
      {Feature::Layers, 2, hooked_layer, "hooked_layer"},
      {Feature::Layers, 2, layer_parameter, "layer_parameter"},
      {Feature::Layers, 4, stateful_module, "stateful_module"},
      {Feature::Containers, 1, through_dict, "through_dict"},
      {Feature::GradAttribute, 4, gradient_attribute, "gradient_attribute"},
  });
  return kForms;
}

}  // namespace leakloop::generate
