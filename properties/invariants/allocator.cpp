// Invariant 6: the allocator's blocks, statistics and choices are in order.

#include "properties/invariants/invariants.h"

namespace leakloop {
namespace {

using Occasion = AllocatorState::Occasion;

constexpr std::int64_t kLargestSmallRequest = 1 << 20;

std::optional<Cause> audit_segment(const AllocatorState& state, const AllocatorState::Segment& segment) {
  std::int64_t end = 0;
  bool after_free = false;
  for (const auto& block : segment.blocks) {
    const bool is_free = block.requested == 0;
    if (block.offset != end || block.size <= 0 || block.requested > block.size) return Cause::BlocksDoNotTile;
    if (is_free && after_free) return Cause::NeighboursNotMerged;
    if (is_free && state.occasion == Occasion::BeforeReserving && block.size >= state.request &&
        segment.small == (state.request <= kLargestSmallRequest)) {
      return Cause::FreeBlockIgnored;
    }
    end += block.size;
    after_free = is_free;
  }
  if (end != segment.size) return Cause::BlocksDoNotTile;
  if (segment.blocks.size() == 1 && after_free) {
    if (state.occasion == Occasion::AfterEmptyCache) return Cause::EmptyCacheKeepsSegment;
    if (state.occasion == Occasion::OutOfMemory) return Cause::OutOfMemoryWithFreeSegment;
  }
  return std::nullopt;
}

std::optional<Cause> find_disorder(const AllocatorState& state) {
  AllocatorState sum;
  for (const auto& segment : state.segments) {
    if (auto problem = audit_segment(state, segment)) return problem;
    sum.reserved += segment.size;
    for (const auto& block : segment.blocks) {
      if (block.requested == 0) continue;
      sum.requested += block.requested;
      sum.allocated += block.size;
      ++sum.blocks;
    }
  }
  const auto totals = [](const AllocatorState& of) {
    return std::tuple(of.requested, of.allocated, of.reserved, of.blocks);
  };
  if (state.taken.value_or(sum.reserved) != sum.reserved) return Cause::SegmentNotReturned;
  if (totals(sum) != totals(state)) return Cause::StatisticsDisagree;
  return std::nullopt;
}

Breach audit_all(const Trace& trace) {
  for (const AllocatorState& state : trace.allocator) {
    if (const auto problem = find_disorder(state))
      return Violation{Invariant::Allocator, false, state.sample, wording_of(*problem),
                       stored_text(*problem)};
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> audit(const AllocatorState& state) {
  const std::optional<Cause> problem = find_disorder(state);
  return problem ? std::optional(wording_of(*problem)) : std::nullopt;
}

Breach check_allocator(const Evidence& evidence) { return audit_all(evidence.target); }

Breach check_allocator_under_pressure(const loop::Program& program, Target& target, Plan plan,
                                      const Trace& unhindered) {
  // With one small segment there is nothing to release; with many large ones, another run takes too long.
  const std::int64_t peak = unhindered.last.peak_reserved_bytes;
  if (peak <= 2 * kLargestSmallRequest || peak > 128 * kLargestSmallRequest) return std::nullopt;
  plan.memory = peak - 1;
  plan.iterations = std::min(plan.iterations, 2);
  return audit_all(target.run(program, plan));
}

}  // namespace leakloop
