// Statements that bind, change, store and drop tensors.

#include "properties/generate/draft.h"

namespace leakloop::generate {
namespace {

using Kind = Variable::Kind;

void bind_new(Draft& d) {
  const Dims shape = d.shape();
  d.bind(shape, [&] { return d.tensor(shape); });
}

/// A variable that the code being written can assign to. Inside a function, that would make it local.
const Variable* rebindable(Draft& d, bool lasting) {
  return d.find([&](const Variable& v) {
    return v.kind == Kind::Tensor && !v.parameter && v.lasting == lasting && !d.in_function;
  });
}

void rebind(Draft& d) {
  const Variable* found = rebindable(d, d.random.percent(50));
  if (found == nullptr) return bind_new(d);
  const Variable variable = *found;
  d.bind(variable.shape, [&] { return d.tensor(variable.shape); }, variable.name);
}

Variable some_state(Draft& d, const Dims& shape) {
  const Variable* found = rebindable(d, true);
  if (found != nullptr && d.random.percent(40)) return *found;
  return d.declare_in_set_up({d.fresh_name("s"), Kind::Tensor, shape}, d.constant(shape));
}

void carry(Draft& d) {
  if (d.in_function) return bind_new(d);
  const Variable state = some_state(d, d.shape());
  const auto next_state = [&] {
    const Dims input = d.broadcastable(state.shape);
    const Text mixed = fill("($ $ $)", {d.use(state), d.random.of({"+", "*", "-"}),
                                        d.random.percent(60) ? d.tracked_tensor(input) : d.tensor(input)});
    return mixed + d.random.of({"", ".tanh()", ".sigmoid()", ".relu()"});
  };
  const bool trains = d.bind(state.shape, next_state, state.name).tracked && d.has(Feature::Backward);
  if (!trains || d.random.percent(60)) return;
  const Text options = backward_options(d);
  d.line(fill("$.sum().backward($)", {state.name, options.empty() ? "" : options.substr(2)}));
}

void update(Draft& d, Variable target) {
  const Text operand = d.random.percent(15) ? d.scalar() : d.tensor(d.broadcastable(target.shape));
  const Text op = d.random.of({"+", "+", "+", "-", "*", "/"});
  if (d.in_function && target.lasting) return d.line(in_place_call(d, target.name, target.shape));
  d.line(fill("$ $= $", {target.name, op, operand}));
  target.tracked |= d.tracked && d.recording;
  d.declare(target);
}

void accumulate(Draft& d) { update(d, some_state(d, d.random.percent(60) ? Dims{} : d.shape())); }

void change_in_place(Draft& d) {
  // Now and then one that PyTorch refuses to change.
  const bool risky = d.random.percent(d.has(Feature::Exceptions) ? 30 : 5);
  Variable target = risky ? d.some_tensor() : d.some_writable();
  const auto write = [&] {
    if (d.has(Feature::Views) && d.random.percent(60)) {
      const auto [view, shape] = some_view(d, target.name, target.shape);
      if (!view.ends_with(']') || d.random.percent(50)) return d.line(in_place_call(d, view, shape));
      return d.line(fill("$ $ $", {view, d.random.of({"=", "=", "+=", "*="}),
                                   d.random.percent(20) ? d.scalar() : d.tensor(d.broadcastable(shape))}));
    }
    if (d.random.percent(40)) return update(d, target);
    d.line(in_place_call(d, target.name, target.shape));
  };
  if (!risky) return write();
  d.block("try", write);
  d.block("except RuntimeError", [] {});
}

void bind_view(Draft& d) {
  const Variable base = d.some_tensor();
  if (!base.shape.empty() && base.shape[0] % 2 == 0 && d.random.percent(30)) {
    std::array halves{base, base};
    for (Variable& half : halves) {
      half = {d.fresh_name("t"), Kind::Tensor, base.shape, base.tracked};
      half.shape[0] /= 2;
      d.declare(half);
    }
    return d.line(fill("$, $ = $.chunk(2)", {halves[0].name, halves[1].name, base.name}));
  }
  if (base.shape.rank() >= 4) return;
  const auto view = some_view(d, base.name, base.shape);
  d.bind(view.second, [&] {
    d.use(base);
    return view.first;
  });
}

void cut_graph(Draft& d) {
  const Variable* found = rebindable(d, d.random.percent(60));
  if (found == nullptr) return;
  const Variable variable = *found;
  if (d.random.percent(25)) return d.line(variable.name + ".detach_()");
  d.bind(
      variable.shape, [&] { return variable.name + d.random.of({".detach()", ".detach()", ".data"}); },
      variable.name);
}

void assign_data(Draft& d) {
  const Variable target = d.some_tensor();
  if (d.has(Feature::Exceptions) &&
      d.random.percent(25)) {  // another shape, under a graph that expects the old one
    return d.line(fill("$.data = $", {target.name, d.constant(d.shape())}));
  }
  d.line(fill("$.data $ $", {target.name, d.random.of({"=", "=", "-="}), d.tensor(target.shape)}));
}

void drop(Draft& d) {
  const Variable* found = rebindable(d, false);
  if (found == nullptr || d.indent > 0) return;
  const Text name = found->name;
  d.line(d.random.percent(60) ? "del " + name : name + " = None");
  d.forget(name);
}

void read_number(Draft& d) {
  const Text value = d.tensor({}) + ".item()";
  if (d.in_function || d.random.percent(30)) return d.line(fill("print($)", {value}));
  d.line(fill("$ += $", {d.declare_in_set_up({d.fresh_name("n"), Kind::Number}, "0.0").name, value}));
}

void store(Draft& d) {
  const Dims shape = d.shape();
  Variable container = d.some_container(shape);
  const char* call = d.random.percent(15) ? "$.extend([$])" : "$.append($)";
  if (container.kind == Kind::Deque && d.random.percent(20)) call = "$.appendleft($)";
  d.line(fill(call, {container.name, d.tensor(shape)}));
  container.tracked = d.tracked && d.recording;
  d.declare(container);
  if (container.kind != Kind::List || d.random.percent(50)) return;
  d.block(fill("if len($) > $", {container.name, number(d.random.between(0, 3))}), [&] {
    d.line(
        fill(d.random.of({"$.pop(0)", "$.pop()", "$.clear()", "del $[0]", "del $[:-1]"}), {container.name}));
  });
}

void touch_container(Draft& d) {
  const Variable container = d.some_container(d.shape());
  const Text& name = container.name;
  if (d.random.percent(25)) return d.line(name + ".clear()");
  d.block("if " + name, [&] {
    if (d.random.percent(50))
      return d.line(fill("$[$] = $", {name, d.random.of({"0", "-1"}), d.tensor(container.shape)}));
    d.line(name + (container.kind == Kind::Deque && d.random.percent(50) ? ".popleft()" : ".pop()"));
  });
}

void unpack(Draft& d) {
  const Dims shape = d.shape();
  const Text values = fill(d.random.of({"$, $", "[$, $]", "tuple([$, $])", "list(($, $))"}),
                           {d.tensor(shape), d.tensor(shape)});
  const std::array names{d.fresh_name("t"), d.fresh_name("t")};
  d.line(fill("$, $ = $", {names[0], names[1], values}));
  for (const Text& name : names) d.declare({name, Kind::Tensor, shape});
}

/// Sizes on both sides of the allocator's thresholds of 512 B, 1 MiB and 10 MiB.
void allocate(Draft& d) {
  if (d.random.percent(25)) return d.line("torch.cuda.empty_cache()");
  const int elements = d.random.percent(5)
                           ? 2'621'440
                           : d.random.of({128, 128, 1000, 1000, 60'000, 262'144, 262'144, 400'000});
  const Text buffer = fill("torch.zeros($)", {number(elements + d.random.between(-1, 1))});
  d.line(d.random.percent(30) ? buffer : d.fresh_name("b") + " = " + buffer);
}

void set_up_noise(Draft& d) {
  d.in_set_up([&] {
    d.line(d.random.of({"torch.manual_seed(1)", "torch.cuda.manual_seed(1)", "torch.cuda.synchronize()"}));
  });
}

}  // namespace

std::span<const StatementForm> data_forms() {
  static constexpr auto kForms = std::to_array<StatementForm>({
      {Feature::Always, 16, bind_new, "bind_new"},
      {Feature::Always, 3, rebind, "rebind"},
      {Feature::Always, 1, drop, "drop"},
      {Feature::Carry, 9, carry, "carry"},
      {Feature::Carry, 6, accumulate, "accumulate"},
      {Feature::InPlace, 14, change_in_place, "change_in_place"},
      {Feature::Views, 6, bind_view, "bind_view"},
      {Feature::Detach, 5, cut_graph, "cut_graph"},
      {Feature::Detach, 2, read_number, "read_number"},
      {Feature::GradAttribute, 2, assign_data, "assign_data"},
      {Feature::Containers, 8, store, "store"},
      {Feature::Containers, 2, touch_container, "touch_container"},
      {Feature::Containers, 1, unpack, "unpack"},
      {Feature::Allocator, 3, allocate, "allocate"},
      {Feature::Types, 1, set_up_noise, "set_up_noise"},
  });
  return kForms;
}

}  // namespace leakloop::generate
