// SGD, Adam and AdamW, with the state that PyTorch's keep.

#include <cmath>

#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

struct Optimizer final : Object {
  /// Made at a parameter's first step with a gradient.
  struct State {
    std::array<Value, 3> tensors;
    std::int64_t steps = 0;
    /// On a GPU, PyTorch computes each intermediate for all parameters at once, so these last until the step
    /// ends.
    Values intermediates;
  };
  using Update = std::function<void(Interpreter&, const Value& parameter, Value grad, State&)>;

  Optimizer(Heap& heap, Values tensors, Update rule)
      : Object(heap), parameters(std::move(tensors)), states(parameters.size()), update(std::move(rule)) {}

  std::string_view kind() const override { return "optimizer"; }
  void visit(HoldVisitor& visitor) override {
    for (Value& parameter : parameters) visitor("parameter", parameter.hold);
    for (State& state : states) {
      for (Value& tensor : state.tensors) visitor("state", tensor.hold);
    }
  }

  Values parameters;
  std::vector<State> states;
  Update update;
};

/// `total = total * decay + term`, in place.
void decay_and_add(Interpreter& in, const Value& total, double decay, const Value& term) {
  run_in_place(in, Op::Add, {combine(in, Op::Mul, total, decay, true), term});
}

Value make_optimizer(Call& c, double weight_decay, const Optimizer::Update& update) {
  if (c[0].is_tensor()) c[0].mismatch("a sequence of tensors");
  Values parameters = to_tensors(c.in, c[0]);
  if (parameters.empty()) fail(ErrorKind::Value, "an optimizer needs at least one parameter");
  for (const Value& parameter : parameters) {
    if (!c.machine().is_leaf(parameter)) fail(ErrorKind::Value, "only a leaf tensor can be optimized");
  }
  const auto decayed = [=](Interpreter& in, const Value& parameter, Value grad, Optimizer::State& state) {
    if (weight_decay != 0) {
      grad = run_in_place(in, Op::Add, {combine(in, Op::Mul, parameter, weight_decay), grad});
      if (is_on_gpu(in)) state.intermediates.push_back(grad);
    }
    update(in, parameter, std::move(grad), state);
  };
  return {Type::Optimizer, c.in.heap().make<Optimizer>(std::move(parameters), decayed)};
}

/// These decide whether there is state, so they must not come out of a tensor.
double setting(const Call& c, std::size_t i) {
  if (c[i].is_opaque()) unsupported("momentum and weight_decay cannot depend on a tensor's value");
  return c.number(i, 0);
}

Value make_sgd(Call& c) {
  const double rate = c.number(1, 1e-3);
  const double momentum = setting(c, 2);
  return make_optimizer(
      c, setting(c, 3), [=](Interpreter& in, const Value& parameter, Value grad, Optimizer::State& state) {
        if (momentum != 0) {
          Value& velocity = state.tensors[0];
          if (velocity.is_tensor()) {
            decay_and_add(in, velocity, momentum, grad);
          } else {
            velocity = run(in, Op::Clone, {grad});
          }
          grad = velocity;
        }
        run_in_place(in, Op::Sub, {parameter, is_on_gpu(in) ? grad : combine(in, Op::Mul, grad, rate)});
      });
}

/// AdamW decays the parameter itself, rather than through its gradient.
Value make_adam(Call& c, bool is_decoupled) {
  const Values betas =
      c[2].is_given() ? c.in.elements(c[2]) : Values{Value::fraction(0.9), Value::fraction(0.999)};
  if (betas.size() != 2) fail(ErrorKind::Value, "Adam: betas must be two numbers");
  const double rate = c.number(1, 1e-3);
  const double beta1 = betas[0].to_number();
  const double beta2 = betas[1].to_number();
  const double epsilon = c.number(3, 1e-8);
  const double kept_share = is_decoupled ? 1 - rate * c.number(4, 1e-2) : 1;
  return make_optimizer(
      c, is_decoupled ? 0 : setting(c, 4),
      [=](Interpreter& in, const Value& parameter, const Value& grad, Optimizer::State& state) {
        auto& [counter, mean, square] = state.tensors;
        if (!square.is_tensor()) {
          in.machine().set_placement(Placement::Host);
          counter = in.machine().create({}, {});  // PyTorch counts steps in a tensor
          const PlacementScope scope(in.machine(), in.machine().placement_of(parameter));
          mean = in.machine().create(dense_like(parameter.layout()), {});
          square = in.machine().create(dense_like(parameter.layout()), {});
        }
        if (is_decoupled) combine(in, Op::Mul, parameter, kept_share, true);
        if (is_on_gpu(in)) {
          run_in_place(in, Op::Sub,
                       {parameter, state.intermediates.emplace_back(run(in, Op::Clone, {square}))});
          return;
        }
        const auto steps = static_cast<double>(++state.steps);
        decay_and_add(in, mean, beta1, combine(in, Op::Mul, grad, 1 - beta1));
        decay_and_add(in, square, beta2,
                      combine(in, Op::Mul, run(in, Op::Mul, {grad, grad}), 1 - beta2, true));
        const Value scale = combine(in, Op::Div, square, 1 - std::pow(beta2, steps));
        combine(in, Op::Add, run_in_place(in, Op::PowScalar, {scale}, Scalars{0.5}), epsilon, true);
        const Value change = run(in, Op::Div, {mean, scale});
        run_in_place(in, Op::Sub,
                     {parameter, combine(in, Op::Mul, change, rate / (1 - std::pow(beta1, steps)), true)});
      });
}

}  // namespace

void zero_grad(Interpreter& in, std::span<const Value> parameters, bool set_to_none) {
  Machine& machine = in.machine();
  in.charge(std::ssize(parameters));
  for (const Value& parameter : parameters) {
    const Value grad = machine.grad(parameter);
    if (set_to_none || !grad.is_tensor()) {
      machine.set_grad(parameter, Value::none());
      continue;
    }
    if (machine.is_leaf(grad)) {
      machine.set_requires_grad(grad, false);
    } else {
      machine.detach_in_place(grad);
    }
    run_in_place(in, Op::Fill, {grad}, Scalars{});
  }
}

void add_optimizers(Library& library) {
  library.function("torch.optim.SGD", "params, lr=, momentum=, *, weight_decay=", make_sgd);
  for (const bool is_decoupled : {false, true}) {
    library.function(is_decoupled ? "torch.optim.AdamW" : "torch.optim.Adam",
                     "params, lr=, betas=, eps=, weight_decay=", [is_decoupled](Call& c) {
                       return make_adam(c, is_decoupled);
                     });
  }
  library.mutator({Type::Optimizer}, "zero_grad", "self, set_to_none=", [](Call& c) {
    zero_grad(c.in, c[0].as<Optimizer>().parameters, c.flag(1, true));
    return Value::none();
  });
  library.mutator({Type::Optimizer}, "step", "self", [](Call& c) {
    auto& optimizer = c[0].as<Optimizer>();
    if (c.in.on_optimizer_step) c.in.on_optimizer_step(optimizer, optimizer.parameters);
    const GradModeScope no_grad(c.machine(), false);
    const Finally end_step([&] {
      for (Optimizer::State& state : optimizer.states) state.intermediates.clear();
    });
    c.in.charge(std::ssize(optimizer.parameters));
    for (std::size_t i = 0; i < optimizer.parameters.size(); ++i) {
      const Value grad = c.machine().grad(optimizer.parameters[i]);
      if (grad.is_tensor()) optimizer.update(c.in, optimizer.parameters[i], grad, optimizer.states[i]);
    }
    return Value::none();
  });
}

}  // namespace leakloop::loop
