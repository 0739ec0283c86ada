#include "steps/symptom.h"

#include <algorithm>
#include <span>

namespace leakloop::steps {
namespace {

using Figure = std::int64_t Remainder::*;
using Runs = std::span<const Remainder>;

/// malloc rounds a size up by less than this, and not always by the same amount.
constexpr std::int64_t kRounding = 64;
/// A few blocks come and go in any step, such as the last result that a library remembers.
constexpr std::int64_t kPassingBlocks = 8;

/// The quarters from `first` up to `end`, counted from zero.
Runs quarters(const Outcome& outcome, std::size_t first, std::size_t end) {
  const std::size_t length = outcome.runs.size() / 4;
  return Runs(outcome.runs).subspan(first * length, (end - first) * length);
}

std::int64_t total(Runs runs, Figure figure) {
  std::int64_t sum = 0;
  for (const Remainder& run : runs) sum += run.*figure;
  return sum;
}

bool rises(const Outcome& outcome, Figure figure) {
  if (outcome.is_conclusive)
    return std::ranges::all_of(
        std::array{1, 2, 3}, [&](int each) { return total(quarters(outcome, each, each + 1), figure) > 0; });
  // The first run may free what an earlier step has left in some cache, which says nothing about this one.
  return outcome.runs.size() > 1 &&
         std::ranges::all_of(Runs(outcome.runs).subspan(1),
                             [&](const Remainder& run) { return run.*figure > 0; });
}

bool piles_up(const Outcome& outcome) {
  return rises(outcome, &Remainder::blocks) &&
         (!outcome.is_conclusive || (total(quarters(outcome, 1, 2), &Remainder::survivors) > 0 &&
                                     total(quarters(outcome, 2, 3), &Remainder::survivors) > 0));
}

bool has_rising_count(const Outcome& outcome) {
  const std::int64_t runs = std::ssize(outcome.runs);
  return runs > 1 &&
         outcome.runs.back().rises_of_a_count >= (outcome.is_conclusive ? runs - runs / 4 : runs - 1);
}

}  // namespace

bool has_growing_buffer(const Outcome& outcome) {
  if (outcome.has_growing_operand) return false;
  if (!outcome.is_conclusive) return rises(outcome, &Remainder::heap_bytes);
  // Each stretch is as long as all that went before it, so that a buffer that doubles grows in each.
  const auto grows_in = [&](std::size_t first) {
    const auto peak = [](Runs runs) { return std::ranges::max(runs, {}, &Remainder::peak_bytes).peak_bytes; };
    const Runs stretch = quarters(outcome, first, 2 * first);
    return total(stretch, &Remainder::heap_bytes) > kRounding &&
           peak(stretch) > peak(quarters(outcome, first - 1, first)) &&
           std::ranges::none_of(stretch, [](const Remainder& run) { return run.heap_bytes < -kRounding; });
  };
  return grows_in(1) && grows_in(2) && total(quarters(outcome, 1, 4), &Remainder::blocks) <= kPassingBlocks;
}

bool is_still_rising(const Outcome& outcome) {
  const Runs later = quarters(outcome, 1, 4);
  return total(later, &Remainder::descriptors) > 0 ||
         (total(later, &Remainder::blocks) > 0 && total(quarters(outcome, 1, 3), &Remainder::survivors) > 0);
}

bool rises_to_the_end(const Outcome& outcome) {
  return total(quarters(outcome, 2, 3), &Remainder::survivors) > 0 &&
         total(quarters(outcome, 2, 3), &Remainder::blocks) > 0 &&
         total(quarters(outcome, 3, 4), &Remainder::blocks) > 0;
}

std::vector<Symptom> symptoms_of(const Outcome& outcome) {
  using enum Symptom::Kind;
  if (outcome.was_cut_short) return {};
  if (outcome.hung) return {{Hang}};
  if (!outcome.crash.empty()) return {{Crash, outcome.crash}};
  // The damaged blocks are kept, and would look like a leak.
  if (total(outcome.runs, &Remainder::overruns) > 0) return {{Overrun}};
  std::vector<Symptom> symptoms;
  if (!outcome.assertion.empty()) symptoms.push_back({Assertion, outcome.assertion});
  if (outcome.runs.empty() || !outcome.error.empty() || (outcome.is_fresh && !outcome.is_conclusive))
    return symptoms;
  const bool keeps_blocks = piles_up(outcome) || has_growing_buffer(outcome);
  // A framework may keep its tensors where the ledger does not see them.
  const bool keeps_tensors =
      rises(outcome, &Remainder::tensor_bytes) &&
      (keeps_blocks || (!rises(outcome, &Remainder::blocks) && !outcome.has_growing_operand));
  if (keeps_tensors) symptoms.push_back({Tensors});
  const bool drops_tensors = rises(outcome, &Remainder::garbage_bytes);
  if (drops_tensors) symptoms.push_back({Garbage});
  if (keeps_blocks && !keeps_tensors) symptoms.push_back({Heap});
  if (!keeps_blocks && rises(outcome, &Remainder::descriptors)) symptoms.push_back({Descriptors});
  if (!keeps_blocks && !keeps_tensors && has_rising_count(outcome)) symptoms.push_back({References});
  if (!drops_tensors && rises(outcome, &Remainder::garbage_objects)) symptoms.push_back({OtherGarbage});
  return symptoms;
}

bool shows(const Outcome& outcome, const Symptom& symptom) {
  return std::ranges::count(symptoms_of(outcome), symptom) > 0;
}

LeakKind kind_of(const Symptom& leak, const Outcome& outcome) {
  if (leak.is_garbage()) return LeakKind::Collectable;
  const auto is_released = [&](int quarter) {
    const Runs runs = quarters(outcome, quarter, quarter + 1);
    return 2 * total(runs, &Remainder::left) < total(runs, &Remainder::survivors);
  };
  return piles_up(outcome) && (is_released(1) || is_released(2)) ? LeakKind::Regional : LeakKind::Unbounded;
}

}  // namespace leakloop::steps
