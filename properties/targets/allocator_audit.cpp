#include "properties/targets/allocator_audit.h"

#include <bit>

namespace leakloop {
namespace {

using Occasion = AllocatorState::Occasion;

constexpr std::int64_t kMaxBlocksCopied = 200'000;
/// As in PyTorch, a long history keeps its end.
constexpr std::ptrdiff_t kMaxEvents = 200'000;

}  // namespace

AllocatorState state_of(const engine::CachingAllocator& allocator, Occasion occasion, std::int64_t request) {
  const engine::MemoryStats& stats = allocator.stats();
  AllocatorState state{.occasion = occasion,
                       .request = request,
                       .requested = stats.requested.current,
                       .allocated = stats.allocated.current,
                       .reserved = stats.reserved.current,
                       .blocks = stats.blocks};
  for (const auto& segment : allocator.segments()) {
    state.segments.push_back({segment.size, segment.small, {}, std::bit_cast<std::int64_t>(segment.memory)});
    auto& blocks = state.segments.back().blocks;
    blocks.reserve(segment.blocks.size());
    for (const auto& block : segment.blocks) blocks.push_back({block.offset, block.size, block.requested});
  }
  return state;
}

AllocatorAudit::AllocatorAudit(engine::Context& context, const MeteredDevice& device, const loop::Stamp& now,
                               const Plan& plan, Trace& trace)
    : context_(context), device_(device), trace_(trace), records_(plan.record_memory) {
  if (records_) {
    context.allocator().observe([this, &now](const Event& event) { record(event, now.line); });
  } else if (plan.audit_allocator) {
    allowance_ = kMaxBlocksCopied;
    context.allocator().observe([this](const Event& event) { audit(event); });
  }
}

void AllocatorAudit::take(Occasion occasion, std::int64_t request) {
  if (allowance_ <= 0) return;
  AllocatorState& state = trace_.allocator.emplace_back(state_of(context_.allocator(), occasion, request));
  state.sample = trace_.samples.size();
  state.taken = device_.taken();
  allowance_ -= 2 * state.blocks + 8;
}

void AllocatorAudit::finish() {
  if (records_) allowance_ = 1;
  take();
  context_.allocator().observe({});
}

void AllocatorAudit::audit(const Event& event) {
  if (event.kind == Event::Kind::Allocate) note_situation();
  if (event.kind == Event::Kind::Reserving) take(Occasion::BeforeReserving, event.bytes);
  if (event.kind == Event::Kind::EmptyCache) take(Occasion::AfterEmptyCache);
  if (event.kind == Event::Kind::OutOfMemory) take(Occasion::OutOfMemory);
}

void AllocatorAudit::record(const Event& event, int line) {
  constexpr std::array kRecorded{Event::Kind::Allocate, Event::Kind::Free, Event::Kind::Reserve,
                                 Event::Kind::Release};
  const auto* found = std::ranges::find(kRecorded, event.kind);
  if (found == kRecorded.end()) return;
  std::vector<MemoryEvent>& events = trace_.memory_events;
  if (std::ssize(events) == kMaxEvents) events.erase(events.begin(), events.begin() + kMaxEvents / 2);
  events.push_back({static_cast<MemoryEvent::Kind>(found - kRecorded.begin()), line,
                    std::bit_cast<std::int64_t>(event.address), event.bytes});
}

/// How deep into an op the allocation comes, and what there would be to unwind around it.
void AllocatorAudit::note_situation() {
  const engine::AutogradState& state = context_.autograd();
  earlier_in_op_ = std::exchange(op_, state.operations) == state.operations ? earlier_in_op_ + 1 : 0;
  unsigned situation = std::min(earlier_in_op_, 3U);
  for (const bool flag : {state.pass != nullptr, state.grad_enabled, state.saved_tensor_hooks.empty()})
    situation = 2 * situation + (flag ? 1 : 0);
  trace_.allocation_situations |= 1U << situation;
}

}  // namespace leakloop
