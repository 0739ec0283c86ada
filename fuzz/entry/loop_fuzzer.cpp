// The libFuzzer target whose inputs are loops. Run bare, it aborts on a finding, as the minimiser and
// ClusterFuzzLite need. Under `leakloop fuzz` it tells the driver and goes on.

#include <cstdio>
#include <cstring>

#include "fuzz/hunt.h"
#include "fuzz/mutator.h"

namespace leakloop::fuzz {
namespace {

constexpr std::int64_t kMaxOperationsToKeep = 200;
constexpr std::int64_t kElementsPerOperation = 10'000;

/// libFuzzer treats these like edge counters.
__attribute__((used, section("__libfuzzer_extra_counters"))) std::array<std::uint8_t, 1 << 13>
    ownership_counters;

/// Rewards each new way in which one kind of object holds another, within an iteration or across them.
void reward_ownership(const loop::HeapGraph& heap) {
  const std::hash<std::string_view> hash;
  for (const loop::Vertex& holder : heap.vertices) {
    const bool has_own_roles = holder.kind == "tensor" || holder.kind == "node" || holder.kind == "saved";
    for (const loop::Link& link : holder.links) {
      const loop::Vertex& held = heap[link.target];
      const int age =
          held.born.iteration < 0 ? 3 : std::clamp(holder.born.iteration - held.born.iteration, -1, 2);
      std::uint64_t feature = mix(hash(holder.kind), hash(held.kind));
      feature = mix(feature, has_own_roles ? hash(link.role) : 0);
      feature = mix(mix(feature, age), static_cast<std::uint64_t>(held.visit));
      ownership_counters[feature % ownership_counters.size()] = 1;
    }
  }
}

Hunter& hunter() {
  static Hunter instance(Hunt::from_environment());
  return instance;
}

/// While minimising, libFuzzer passes the old size with a shorter mutant, so mutants end in null bytes.
std::string_view text_of(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  return text.substr(0, text.find('\0'));
}

std::size_t deliver(const std::string& mutant, std::uint8_t* out, std::size_t old_size) {
  if (mutant.empty()) return 0;
  std::fill_n(out, old_size, 0);
  std::ranges::copy(mutant, out);
  return mutant.size();
}

Report examine(const loop::Program& program) {
  if (const std::string& pinned = hunter().hunt().pinned; !pinned.empty())
    return hunter().re_examine(program, pinned);
  return hunter().examine(program, model::predict(program, loop::Budget::for_campaigns(), Plan::kEnd));
}

int test_one(std::string_view text) {
  constexpr int kRejected = -1;
  try {
    const Report report = examine(loop::compile_text(text));
    if (report.prediction.trace.heap) reward_ownership(*report.prediction.trace.heap);
    if (hunter().is_new_finding(report)) {
      if (!hunter().hunt().supervised) {
        fmt::print(stderr, "leakloop: {}: {}\nDEDUP_TOKEN: {}\n", name_of(report.verdict), report.message,
                   report.signature);
        std::abort();
      }
      hunter().announce(report.signature, std::string(text));
    }
    // A slow loop is checked like any other, but in the corpus it would breed more like it.
    const loop::Usage& cost = report.prediction.trace.last;
    return report.expected == Verdict::Undecided ||
                   cost.operations + cost.elements / kElementsPerOperation > kMaxOperationsToKeep
               ? kRejected
               : 0;
  } catch (const loop::Refusal&) {
    return kRejected;
  }
}

}  // namespace
}  // namespace leakloop::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return leakloop::fuzz::test_one(leakloop::fuzz::text_of(data, size));
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  using namespace leakloop::fuzz;
  hunter().report();
  const std::string_view text = text_of(data, size);
  const bool minimising = size > max_size;
  return deliver(
      mutate(text, minimising && !text.empty() ? std::min(max_size, text.size() - 1) : max_size, seed), data,
      size);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* first, std::size_t first_size,
                                                 const std::uint8_t* second, std::size_t second_size,
                                                 std::uint8_t* out, std::size_t max_size, unsigned seed) {
  using namespace leakloop::fuzz;
  hunter().report();
  // libFuzzer would cross over half the time, which mostly makes loops long. Zero sends it to the mutator.
  if (seed % 5 != 0) return 0;
  return deliver(cross_over(text_of(first, first_size), text_of(second, second_size), max_size, seed), out,
                 0);
}
