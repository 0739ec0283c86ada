#include "properties/explain/exhaustion.h"

#include <cmath>

namespace leakloop {
namespace {

/// A fraction of a second's worth.
constexpr std::int64_t kWork = 1'000'000;
constexpr int kMaxIterations = 20'000;

}  // namespace

Exhaustion find_exhaustion(const loop::Program& program, const Report& report, Target& target,
                           std::int64_t memory) {
  const std::optional<model::Course>& course = report.prediction.course;
  const bool grows = report.bytes_per_iteration > 0;
  const int seen = report.trace.stopped_in + 1;
  // Reserved bytes can go on rising for some steps after live bytes have settled.
  Plan plan{.iterations = std::max(grows ? kMaxIterations : 64, seen), .memory = memory};
  plan.budget.work = kWork + 2 * (report.trace.last.operations + std::ssize(report.trace.samples));
  plan.budget.bytes = std::numeric_limits<std::int64_t>::max();
  const Trace trace = target.run(program, plan);
  if (trace.out_of_memory) return {memory, trace.stopped_in};
  if (!grows || trace.error) return {.memory = memory, .known = report.verdict != Verdict::Undecided};

  const int cycle = course ? course->cycle : 1;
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

}  // namespace leakloop
