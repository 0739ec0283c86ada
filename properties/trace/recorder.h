#pragma once

#include "properties/loop/interpreter.h"
#include "properties/trace/plan.h"
#include "properties/trace/trace.h"

namespace leakloop {

/// Runs a program on a machine and writes the trace. Errors of the loop and exhausted budgets end the run and
/// go into the trace; other exceptions are the machine's own business.
class Recorder {
 public:
  Recorder(const loop::Program& program, loop::Heap& heap, loop::Machine& machine, const Plan& plan);

  void set_up();
  /// Returns whether one more iteration ran to its end.
  bool iterate();
  /// Drops the variables, and hands over the trace.
  Trace finish();

  Trace& trace() { return trace_; }
  loop::Interpreter& interpreter() { return interpreter_; }

 private:
  template <class Part>
  bool attempt(Part part);
  void observe(const loop::Step& step, const loop::Usage& usage);
  void add_sample(const loop::Step& step, const loop::Usage& usage);
  void draw_heap_if(std::size_t moment);

  const loop::Program& program_;
  const Plan& plan_;
  loop::Interpreter interpreter_;
  Trace trace_;
  std::int64_t peak_ = 0;
};

}  // namespace leakloop
