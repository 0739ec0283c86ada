#include "properties/explain/exhaustion.h"

#include <cmath>

#include "properties/loop/library/library.h"
#include "properties/loop/walk.h"

namespace leakloop {
namespace {

/// A fraction of a second's worth.
constexpr std::int64_t kWork = 1'000'000;
constexpr int kMaxIterations = 20'000;

/// Whether the loop puts anything on the GPU by name. If not, all of it is taken to run there.
bool uses_cuda(const loop::Program& program) {
  bool found = false;
  loop::for_each_expression(program.loop.statements, [&](const loop::Expr& expr) {
    if (expr.binding.scope == loop::Expr::Binding::Scope::Ignored) return;
    const loop::Builtin* builtin = expr.binding.builtin;
    found |=
        expr.kind == loop::Expr::Kind::String && loop::Value::string(expr.text).to_text().starts_with("cuda");
    found |= expr.binding.member != nullptr && expr.text == "cuda";
    found |= builtin != nullptr && builtin->name == "torch.cuda.FloatTensor";
  });
  return found;
}

/// Whether the device's own bytes have risen over the second half of the run.
bool rises_on_device(const Trace& trace, int cycle) {
  const int last = static_cast<int>(trace.iterations.size()) - 1;
  const int span = std::max(last / 2 / cycle, 1) * cycle;
  return last >= span && trace.iterations[last].live.bytes > trace.iterations[last - span].live.bytes;
}

Exhaustion exhaustion_on(loop::Hardware hardware, const loop::Program& program, const Report& report,
                         Target& target, std::int64_t memory) {
  const std::optional<model::Course>& course = report.prediction.course;
  const int cycle = course ? course->cycle : 1;
  const int seen = report.trace.stopped_in + 1;
  // Reserved bytes can go on rising for some steps after live bytes have settled.
  Plan plan{.iterations = std::max(64, 2 * seen),
            .memory = memory,
            .rules = report.prediction.rules,
            .hardware = hardware};
  plan.budget.work = kWork + 4 * (report.trace.last.operations + std::ssize(report.trace.samples));
  plan.budget.bytes = std::numeric_limits<std::int64_t>::max();
  Trace trace = target.run(program, plan);
  const bool grows =
      hardware == loop::Hardware::GpuAndHost ? rises_on_device(trace, cycle) : report.bytes_per_iteration > 0;
  if (grows && !trace.out_of_memory && plan.iterations < kMaxIterations) {
    plan.iterations = kMaxIterations;
    trace = target.run(program, plan);
  }
  if (trace.out_of_memory) return {memory, trace.stopped_in};
  if (!grows || trace.error) return {.memory = memory, .known = report.verdict != Verdict::Undecided};

  const int last = static_cast<int>(trace.iterations.size()) - 1;
  const int span = last / 2 / cycle * cycle;
  if (span == 0 || (course && course->growth == model::Course::Growth::Faster))
    return {.memory = memory, .known = false};
  // Whole blocks fill the segments. Where many segments were added, they show the waste between blocks too.
  const loop::Usage& before = trace.iterations[last - span];
  const loop::Usage& now = trace.iterations[last];
  constexpr std::int64_t kManySegments = 256 << 20;
  const std::int64_t reserved_rise = now.reserved_bytes - before.reserved_bytes;
  const std::int64_t rise =
      reserved_rise > kManySegments ? reserved_rise : now.allocated_bytes - before.allocated_bytes;
  if (rise <= 0) return {.memory = memory, .known = false};
  const double left = static_cast<double>(memory - now.reserved_bytes) * span / static_cast<double>(rise);
  return {memory, last + 1 + static_cast<std::int64_t>(std::floor(left)), true};
}

}  // namespace

Exhaustion find_exhaustion(const loop::Program& program, const Report& report, Target& target,
                           std::int64_t memory) {
  const bool has_host = uses_cuda(program);
  Exhaustion found = exhaustion_on(has_host ? loop::Hardware::GpuAndHost : loop::Hardware::Gpu, program,
                                   report, target, memory);
  found.has_host = has_host;
  return found;
}

}  // namespace leakloop
