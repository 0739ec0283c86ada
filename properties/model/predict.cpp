#include "properties/model/predict.h"

#include "properties/model/model.h"
#include "properties/trace/recorder.h"

namespace leakloop::model {
namespace {

Prediction run(const loop::Program& program, const Plan& plan, bool until_known) {
  Heap heap;
  Model model(heap, plan.rules);
  Recorder recorder(program, heap, model, plan);
  Horizon horizon(recorder.interpreter());
  std::optional<Course> course;
  recorder.set_up();
  while (!course && !horizon.given_up() && recorder.iterate()) {
    if (until_known) course = horizon.observe(recorder.trace().iterations.back().live);
  }
  Trace trace = recorder.finish();
  if (trace.refusal && until_known)
    throw loop::Refusal::left_out(*trace.refusal, trace.error ? trace.error->message : "");
  if (!course && !trace.error) course = horizon.best_effort();
  if (horizon.given_up()) trace.exhausted = horizon.given_up();
  return {std::move(trace), course, plan.rules};
}

}  // namespace

Prediction predict(const loop::Program& program, const loop::Budget& budget,
                   std::optional<std::size_t> draw_heap_at, Rules rules) {
  return run(
      program,
      {.iterations = budget.iterations, .budget = budget, .draw_heap_at = draw_heap_at, .rules = rules},
      true);
}

Trace run_on_model(const loop::Program& program, const Plan& plan) { return run(program, plan, false).trace; }

}  // namespace leakloop::model
