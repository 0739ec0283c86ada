// Invariant 7: whichever allocation fails, once or from then on, nothing leaks and the next step works.

#include "properties/explain/ownership.h"
#include "properties/invariants/invariants.h"

namespace leakloop {
namespace {

/// The second iteration meets what the first left behind; later ones add little.
constexpr std::size_t kFailingIterations = 2;

Breach fail_from(const loop::Program& program, Target& target, Plan plan, std::int64_t first,
                 std::int64_t last) {
  plan.failing_allocations = {first, last};
  const Trace trace = target.run(program, plan);
  const auto breach = [&](bool is_leak, const std::string& what, const std::string& cause) {
    return Violation{Invariant::AllocationFailure, is_leak, Plan::kTeardown,
                     fmt::format("after allocation {} failed, {}", first, what), cause};
  };
  if (trace.crash) return breach(false, *trace.crash, stored_text(Cause::InternalError));
  if (trace.out_of_memory && trace.stopped_in >= 0)
    return breach(false, "the next step is out of memory too", stored_text(Cause::DoesNotRecover));
  if (trace.teardown == Figures{}) return std::nullopt;

  // A step that was cut short may leave cycles that no whole one does, so judge the heap by itself.
  plan.draw_heap_at = Plan::kTeardown;
  const std::optional<loop::HeapGraph> heap = target.run(program, plan).heap;
  const std::optional<Blame> blame = heap ? blame_unlawful(*heap) : std::nullopt;
  if (!blame) return std::nullopt;
  return breach(true, "memory is left that no cycle of the loop's holds", blame->cause);
}

}  // namespace

Breach check_allocation_failure(const loop::Program& program, Target& target, const Plan& plan,
                                const Trace& unhindered) {
  const std::int64_t count = unhindered.iterations.size() >= kFailingIterations
                                 ? unhindered.iterations[kFailingIterations - 1].allocations
                                 : unhindered.last.allocations;
  const Plan brief{.iterations = kFailingIterations + 1, .budget = plan.budget};
  for (std::int64_t first = 0; first < count; ++first) {
    for (const std::int64_t last : {first + 1, std::numeric_limits<std::int64_t>::max()}) {
      if (Breach breach = fail_from(program, target, brief, first, last)) return breach;
    }
  }
  return std::nullopt;
}

}  // namespace leakloop
