#include "properties/trace/recorder.h"

namespace leakloop {
namespace {

/// Beyond this many, only iterations are sampled, which bounds the memory of a long run.
constexpr std::size_t kMaxStatementSamples = 200'000;

std::string python_name(ErrorKind kind) {
  constexpr std::array kNames{"Runtime", "Index", "Type", "Value", "Attribute", "ZeroDivision", "Key"};
  return std::string(kNames[static_cast<std::size_t>(kind)]) + "Error";
}

}  // namespace

Recorder::Recorder(const loop::Program& program, loop::Heap& heap, loop::Machine& machine, const Plan& plan)
    : program_(program),
      plan_(plan),
      interpreter_(program, heap, machine, plan.budget,
                   [this](const loop::Step& step, const loop::Usage& usage) { observe(step, usage); }) {
  trace_.samples.reserve(128);
  trace_.iterations.reserve(8);
}

template <class Part>
bool Recorder::attempt(Part part) {
  const loop::Stamp& now = interpreter_.heap().now;
  try {
    part();
  } catch (const Error& error) {
    trace_.error = {now.line, now.iteration, python_name(error.kind()), error.what()};
  } catch (const Unsupported& error) {
    trace_.error = {now.line, now.iteration, "Unsupported", error.what()};
    trace_.refusal = interpreter_.position();
  } catch (const LimitExceeded& error) {
    trace_.exhausted = fmt::format("{} (line {})", error.what(), now.line);
    return false;
  }
  loop::Step step = std::exchange(interpreter_.step(), {});
  step.stamp = now;
  add_sample(step, interpreter_.machine().usage());
  return !trace_.error;
}

void Recorder::set_up() {
  attempt([&] { interpreter_.set_up(); });
  trace_.after_set_up = interpreter_.machine().usage();
}

bool Recorder::iterate() {
  if (trace_.error || trace_.exhausted || interpreter_.heap().now.iteration + 1 >= plan_.iterations)
    return false;
  if (!attempt([&] { interpreter_.iterate(); })) return false;
  trace_.iterations.push_back(interpreter_.machine().usage());
  return true;
}

Trace Recorder::finish() {
  trace_.stopped_in = interpreter_.heap().now.iteration;
  trace_.last = interpreter_.machine().usage();
  draw_heap_if(Plan::kEnd);
  interpreter_.drop_variables();
  trace_.teardown = interpreter_.machine().usage().live;
  draw_heap_if(Plan::kTeardown);
  return std::move(trace_);
}

void Recorder::observe(const loop::Step& step, const loop::Usage& usage) {
  if (usage.peak_bytes > std::exchange(peak_, usage.peak_bytes)) trace_.peak_line = step.stamp.line;
  if (trace_.samples.size() < kMaxStatementSamples) add_sample(step, usage);
}

void Recorder::add_sample(const loop::Step& step, const loop::Usage& usage) {
  draw_heap_if(trace_.samples.size());
  trace_.samples.push_back(
      {step.stamp, usage.live, step.ran_backward, step.recorded_without_grad, usage.recorded});
}

void Recorder::draw_heap_if(std::size_t moment) {
  if (plan_.draw_heap_at != moment) return;
  loop::HeapDrawing drawing(interpreter_.heap(), interpreter_.variables());
  interpreter_.machine().complete(drawing);
  trace_.heap = std::move(drawing.graph);
  for (std::size_t i = 0; i < program_.globals.size(); ++i) {
    if (interpreter_.is_carried(i)) trace_.carried.push_back(program_.globals[i]);
  }
}

}  // namespace leakloop
