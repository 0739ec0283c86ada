// Blocks: branches, inner loops, grad modes and exceptions.

#include "properties/generate/draft.h"

namespace leakloop::generate {
namespace {

using Kind = Variable::Kind;

void branch(Draft& d) {
  d.random_block("if " + d.condition());
  if (d.random.percent(15)) d.random_block("elif " + d.condition());
  if (d.random.percent(25)) d.random_block("else");
}

void count_steps(Draft& d) {
  const Text name = d.declare_in_set_up({d.fresh_name("n"), Kind::Counter}, "0").name;
  if (d.in_function) return;
  d.line(name + " += 1");
  if (d.random.percent(50)) return;
  d.block(fill("if $ == $", {name, number(d.random.between(2, 4))}), [&] {
    d.line(name + " = 0");
    d.statement();
  });
}

void inner_loop(Draft& d) {
  const Variable* list = d.find([](const Variable& v) { return v.kind == Kind::List; });
  if (list == nullptr || d.random.percent(50)) {
    return d.random_block(fill("for $ in range($)", {d.fresh_name("j"), number(d.random.between(1, 3))}),
                          true);
  }
  const Variable entry{d.fresh_name("t"), Kind::Tensor, list->shape, list->tracked};
  const Text header = d.random.of({"for $ in $[-2:]", "for $ in $[-2:]", "for _, $ in enumerate($[-2:])",
                                   "for $, _ in zip($[-2:], range(2))"});
  d.block(fill(header, {entry.name, list->name}), [&] {
    d.declare(entry);
    d.statement();
  });
  d.forget(entry.name);
}

/// An inner loop that is left early; or the rest of an iteration that is skipped.
void jump(Draft& d) {
  const auto jump_if = [&](const Text& condition, const Text& keyword) {
    d.block("if " + condition, [&] {
      if (d.random.percent(30)) d.statement();
      d.line(keyword);
    });
  };
  if (!d.in_function && d.random.percent(50)) return jump_if(d.condition(), "continue");
  const Text index = d.fresh_name("j");
  d.block(fill("for $ in range(3)", {index}), [&] {
    d.statement();
    jump_if(d.random.percent(50) ? index + " == 1" : d.condition(),
            d.random.of({"break", "break", "continue"}));
    d.statement();
  });
}

void inference_mode(Draft& d) {
  const bool before = std::exchange(d.recording, false);
  d.random_block("with torch.inference_mode()", true);
  d.recording = before;
}

void grad_mode(Draft& d) {
  const bool enable = d.random.percent(d.recording ? 5 : 60);
  const bool before = std::exchange(d.recording, enable);
  d.random_block(enable ? "with torch.enable_grad()" : "with torch.no_grad()", true);
  d.recording = before;
}

void attempt(Draft& d) {
  d.block("try", [&] {
    d.statement();
    if (d.random.percent(40)) d.block("if " + d.condition(), [&] { d.line("raise RuntimeError(\"stop\")"); });
    d.statement();
  });
  d.block("except RuntimeError", [&] {
    if (d.random.percent(40)) d.statement();
  });
}

}  // namespace

std::span<const StatementForm> control_forms() {
  static constexpr auto kForms = std::to_array<StatementForm>({
      {Feature::Branches, 7, branch, "branch", true},
      {Feature::Branches, 1, count_steps, "count_steps"},
      {Feature::Branches, 2, inner_loop, "inner_loop"},
      {Feature::Branches, 1, jump, "jump"},
      {Feature::NoGrad, 8, grad_mode, "grad_mode", true},
      {Feature::NoGrad, 2, inference_mode, "inference_mode", true},
      {Feature::Exceptions, 2, attempt, "attempt"},
  });
  return kForms;
}

}  // namespace leakloop::generate
