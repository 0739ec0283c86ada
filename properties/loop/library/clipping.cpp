// Clipping gradients, by their norm or by their values.

#include <cmath>

#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

Values gradients_of(Call& c) {
  Values grads;
  for (const Value& parameter : to_tensors(c.in, c[0])) {
    if (Value grad = c.machine().grad(parameter); grad.is_tensor()) grads.push_back(std::move(grad));
  }
  return grads;
}

Value clip_by_norm(Call& c) {
  const GradModeScope no_grad(c.machine(), false);
  const double limit = c[1].to_number();
  const double order = c.number(2, 2);
  if (c[2].is_opaque() || !std::isfinite(order) || order <= 0)
    unsupported("in the loop language, norm_type is a finite, positive constant");
  Value total = c.machine().create({}, {});
  const Values grads = gradients_of(c);
  for (const Value& grad : grads) {
    const Value powers =
        is_on_gpu(c.in)
            ? grad
            : run_in_place(c.in, Op::PowScalar, {run(c.in, Op::Mul, {grad, grad})}, Scalars{order / 2});
    run_in_place(c.in, Op::Add, {total, run(c.in, Op::Sum, {powers}, Axes{})});
  }
  run_in_place(c.in, Op::PowScalar, {total}, Scalars{1 / order});
  const Value scale = run_in_place(c.in, Op::Reciprocal, {combine(c.in, Op::Add, total, 1e-6)});
  run_in_place(c.in, Op::Clamp, {combine(c.in, Op::Mul, scale, limit, true)}, Scalars{-HUGE_VAL, 1});
  for (const Value& grad : grads) run_in_place(c.in, Op::Mul, {grad, scale});
  return total;
}

Value clip_by_value(Call& c) {
  const GradModeScope no_grad(c.machine(), false);
  const double limit = c[1].to_number();
  const Values grads = gradients_of(c);
  if (grads.empty()) fail("clip_grad_value_: no parameter has a gradient");
  for (const Value& grad : grads) run_in_place(c.in, Op::Clamp, {grad}, Scalars{-limit, limit});
  return Value::none();
}

}  // namespace

void add_clipping(Library& library) {
  library.function("torch.nn.utils.clip_grad_norm_", "parameters, max_norm, norm_type=", clip_by_norm);
  library.function("torch.nn.utils.clip_grad_value_", "parameters, clip_value", clip_by_value);
}

}  // namespace leakloop::loop
