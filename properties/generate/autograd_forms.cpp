// Statements about gradients: backward, `.grad`, hooks and optimizers.

#include "properties/generate/draft.h"

namespace leakloop::generate {
namespace {

using Kind = Variable::Kind;

/// Writes a statement that may raise, in a `try` if the loop uses exceptions.
void guarded(Draft& d, const std::function<void()>& write) {
  if (!d.has(Feature::Exceptions) || d.random.percent(30)) return write();
  d.block("try", write);
  d.block("except RuntimeError", [] {});
}

/// A tensor to differentiate, as text and shape.
std::pair<Text, Dims> some_root(Draft& d) {
  if (d.random.percent(70)) {
    const Variable root = d.some_tracked();
    return {root.name, root.shape};
  }
  const Dims shape = d.shape();
  return {d.tracked_tensor(shape), shape};
}

void backward(Draft& d) {
  if (!d.recording) return;
  const auto [root, shape] = some_root(d);
  Text call;
  if (d.has(Feature::ExplicitGradient) && d.random.percent(15)) {
    const Text second = some_root(d).first;
    call = fill("torch.autograd.backward([$, $.sum()], [$$]$)",
                {root, second, d.constant(shape), d.random.percent(90) ? ", None" : "", backward_options(d)});
  } else if (d.has(Feature::ExplicitGradient) && d.random.percent(70)) {
    const Text gradient = d.random.percent(70) ? d.constant(shape) : d.tensor(shape);
    call = fill(d.random.percent(70) ? "$.backward($$)" : "torch.autograd.backward([$], [$]$)",
                {root, gradient, backward_options(d)});
  } else {
    const Text options = backward_options(d);
    call = fill("$$.backward($)", {root, shape.empty() ? "" : d.random.of({".sum()", ".mean()"}),
                                   options.empty() ? "" : options.substr(2)});
  }
  guarded(d, [&] { d.line(call); });
}

void take_gradient(Draft& d) {
  if (!d.recording) return;
  const Variable input = d.some_tracked();
  const Text root = fill("($ * $).sum()", {d.tensor(input.shape), input.name + d.random.of({"", ".tanh()"})});
  const Text options = backward_options(d);
  const Text name = d.fresh_name("g");
  const Text other = d.random.percent(25) ? d.some_parameter().name : "";
  d.line(other.empty() ? fill("($,) = torch.autograd.grad($, $$)", {name, root, input.name, options})
                       : fill("$, _ = torch.autograd.grad($, [$, $], allow_unused=True$)",
                              {name, root, input.name, other, options}));
  d.declare({name, Kind::Tensor, input.shape, options.find("create_graph") != Text::npos});
}

/// A gradient of one of an expression's parameters; under `create_graph`, a penalty on it is trained in turn.
void differentiate_expression(Draft& d) {
  if (!d.recording) return;
  const Dims shape = d.shape();
  const Text root = d.tracked_tensor(shape) + d.random.of({".sum()", ".tanh().sum()", ".exp().mean()"});
  const Variable* used =
      d.find([&](const Variable& v) { return v.parameter && root.find(v.name) != Text::npos; });
  if (used == nullptr) return d.line(root + ".backward()");
  const bool twice = d.has(Feature::CreateGraph);
  const Variable gradient{d.fresh_name("g"), Kind::Tensor, used->shape, twice};
  d.line(fill("($,) = torch.autograd.grad($, $$)",
              {gradient.name, root, used->name, twice ? ", create_graph=True" : backward_options(d)}));
  d.declare(gradient);
  if (twice) d.line(fill("($ * $).sum().backward()", {gradient.name, d.tracked_tensor(gradient.shape)}));
}

void change_grad(Draft& d) {
  if (d.random.percent(30)) {
    const Variable any = d.random.percent(50) ? d.some_tracked() : d.some_tensor();
    return d.line(fill("$.grad = $ + 0", {any.name, d.tensor(any.shape)}));
  }
  const Variable leaf = d.some_parameter();
  const Text& w = leaf.name;
  if (d.random.percent(40)) return d.line(w + ".grad = None");
  d.block(fill("if $.grad is not None", {w}), [&] {
    if (d.random.percent(50))
      return d.line(fill(d.random.of({"$.grad.zero_()", "$.grad.detach_()", "$.grad *= 0.5"}), {w}));
    if (d.random.percent(30)) return d.line(fill("$.data -= 0.1 * $.grad.data", {w, w}));
    d.block("with torch.no_grad()", [&] { d.line(fill("$.sub_(0.1 * $.grad)", {w, w})); });
  });
}

void clip_gradients(Draft& d) {
  const Variable* layer = d.find([](const Variable& v) { return v.kind == Kind::Layer; });
  const Text parameters =
      layer != nullptr && d.random.percent(50) ? layer->name + ".parameters()" : d.some_parameter().name;
  if (d.random.percent(30)) return d.line(fill("nn.utils.clip_grad_value_($, 0.5)", {parameters}));
  d.bind({}, [&] { return fill("nn.utils.clip_grad_norm_($, 1.0)", {parameters}); });
}

void make_leaf(Draft& d) {
  const Dims shape = d.shape();
  const Text name = d.fresh_name("t");
  d.line(d.random.percent(60) ? fill("$ = torch.rand($, requires_grad=True)", {name, sizes(shape)})
                              : fill("$ = $.detach().requires_grad_()", {name, d.tensor(shape)}));
  d.declare({name, Kind::Tensor, shape, true, true});
}

void retain_grad(Draft& d) { d.line(d.some_tracked().name + ".retain_grad()"); }

Text some_hook(Draft& d, const Dims& shape) {
  const int choice = d.random.between(0, 9);
  if (choice < 2)
    return d.random.of({"lambda g: g", "lambda g: None", "lambda g: g * 2 if g is not None else g"});
  if (d.has(Feature::Exceptions) && d.random.percent(10)) return "lambda g: g[None] if g is not None else g";
  if (choice < 5) return fill("lambda g, seen=$: g", {d.tensor(d.shape())});
  if (choice < 6) return d.some_container(shape).name + ".append";
  const Text name = d.fresh_name("hook");
  const std::array parameters{d.fresh_name("g")};
  d.in_set_up([&] {
    d.function(fill("def $($)", {name, parameters[0]}), parameters, shape, [&] {
      if (!d.has(Feature::Exceptions) || d.random.percent(30)) return d.statement();
      if (d.random.percent(50)) return d.line("raise RuntimeError(\"refused\")");
      d.block("if " + d.condition(), [&] { d.line("raise RuntimeError"); });
    });
  });
  return name;
}

void register_hook(Draft& d) {
  const Variable target = d.some_tracked();
  const Text call = fill("$.register_hook($)", {target.name, some_hook(d, target.shape)});
  if (d.random.percent(target.lasting ? 20 : 60)) return d.line(call);
  const Text handle = d.fresh_name("h");
  d.line(handle + " = " + call);
  if (d.has(Feature::Backward) && d.random.percent(60)) backward(d);
  d.line(handle + ".remove()");
}

/// A hook that removes itself when it first runs.
void register_hook_once(Draft& d) {
  const Variable target = d.some_tracked();
  const Text handle = d.fresh_name("h");
  d.line(fill("$ = $.register_hook(lambda g: $.remove())", {handle, target.name, handle}));
}

/// A tensor whose gradient is watched gets a new history, while something still hangs on its old one.
void change_watched(Draft& d) {
  if (!d.recording) return;
  const Dims shape = d.shape();
  const Variable watched = d.bind(shape, [&] { return d.tracked_tensor(shape) + " + 1"; });
  d.line(watched.name +
         (d.random.percent(50) ? ".retain_grad()" : ".register_hook(" + some_hook(d, shape) + ")"));
  const Variable earlier = d.bind(
      shape, [&] { return fill("$ $ $", {d.use(watched), d.random.of({"+", "*"}), d.tensor(shape)}); });
  d.line(in_place_call(d, watched.name, shape));
  guarded(d, [&] { d.line(d.random.of({watched.name, earlier.name}) + ".sum().backward()"); });
}

void saved_tensors_hooks(Draft& d) {
  const char* hooks = d.random.of({"lambda t: t.detach(), lambda t: t", "lambda t: t.clone(), lambda t: t",
                                   "lambda t: t, lambda t: t", "lambda t: (t.data, 1), lambda p: p[0]",
                                   "lambda t: [t.detach()], lambda p: p[0] + 0"});
  d.random_block(fill("with torch.autograd.graph.saved_tensors_hooks($)", {hooks}), true);
}

/// A pack hook that raises for some tensors, as one that offloads to a full disk would.
void refusing_pack_hook(Draft& d) {
  const Text name = d.fresh_name("pack");
  d.in_set_up([&] {
    d.block(fill("def $(t)", {name}), [&] {
      d.block(d.random.of({"if t.requires_grad", "if not t.requires_grad", "if t.dim() > 1"}),
              [&] { d.line("raise RuntimeError"); });
      d.line("return t.detach()");
    });
  });
  d.block("try", [&] {
    d.random_block(fill("with torch.autograd.graph.saved_tensors_hooks($, lambda t: t)", {name}), true);
  });
  d.block("except RuntimeError", [] {});
}

Text some_optimizer(Draft& d) {
  const Variable* found = d.find([](const Variable& v) { return v.kind == Kind::Optimizer; });
  if (found != nullptr && d.random.percent(85)) return found->name;
  const Variable* layer = d.find([](const Variable& v) { return v.kind == Kind::Layer; });
  Text parameters = layer != nullptr ? fill("*$.parameters(), ", {layer->name}) : "";
  d.in_set_up([&] { parameters += d.some_parameter().name; });
  const char* constructor = d.random.of({"torch.optim.SGD([$], lr=0.1)",
                                         "torch.optim.SGD([$], lr=0.1, momentum=0.9, weight_decay=0.1)",
                                         "torch.optim.Adam([$])", "torch.optim.AdamW([$])"});
  return d.declare_in_set_up({d.fresh_name("opt"), Kind::Optimizer}, fill(constructor, {parameters})).name;
}

void optimize(Draft& d) {
  if (d.random.percent(50)) backward(d);
  const Text optimizer = some_optimizer(d);
  if (d.random.percent(70)) d.line(optimizer + ".step()");
  if (d.random.percent(60))
    d.line(optimizer + d.random.of({".zero_grad()", ".zero_grad(set_to_none=False)"}));
}

}  // namespace

Text backward_options(Draft& d) {
  const bool again = std::exchange(d.has_run_backward, true);
  if (d.has(Feature::CreateGraph) && d.random.percent(again ? 35 : 70)) return ", create_graph=True";
  return d.has(Feature::RetainGraph) && d.random.percent(70) ? ", retain_graph=True" : "";
}

std::span<const StatementForm> autograd_forms() {
  static constexpr auto kForms = std::to_array<StatementForm>({
      {Feature::Backward, 14, backward, "backward"},
      {Feature::Backward, 2, take_gradient, "take_gradient"},
      {Feature::CreateGraph, 3, take_gradient, "take_gradient"},
      {Feature::Backward, 4, differentiate_expression, "differentiate_expression"},
      {Feature::CreateGraph, 6, differentiate_expression, "differentiate_expression"},
      {Feature::GradAttribute, 6, change_grad, "change_grad"},
      {Feature::GradAttribute, 3, retain_grad, "retain_grad"},
      {Feature::FreshLeaves, 4, make_leaf, "make_leaf"},
      {Feature::Hooks, 9, register_hook, "register_hook"},
      {Feature::Hooks, 1, retain_grad, "retain_grad"},
      {Feature::Hooks, 2, change_watched, "change_watched"},
      {Feature::SavedHooks, 5, saved_tensors_hooks, "saved_tensors_hooks", true},
      {Feature::Hooks, 1, register_hook_once, "register_hook_once"},
      {Feature::SavedHooks, 1, refusing_pack_hook, "refusing_pack_hook", true},
      {Feature::Optimizers, 5, optimize, "optimize"},
      {Feature::Optimizers, 1, clip_gradients, "clip_gradients"},
  });
  return kForms;
}

}  // namespace leakloop::generate
