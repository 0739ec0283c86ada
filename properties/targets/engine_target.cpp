#include "properties/targets/engine_target.h"

#include "properties/targets/engine_machine.h"
#include "properties/targets/gradient_audit.h"
#include "properties/targets/metered_device.h"
#include "properties/targets/recorder.h"

namespace leakloop {
namespace {

using Occasion = AllocatorState::Occasion;

/// Copies the allocator's state into a trace, for as long as that stays cheap.
class AllocatorAudit {
 public:
  AllocatorAudit(engine::Context& context, const MeteredDevice& device, Trace& trace, bool wanted)
      : allocator_(context.allocator()),
        device_(device),
        trace_(trace),
        allowance_(wanted ? kMaxBlocksCopied : 0) {
    if (!wanted) return;
    allocator_.observe([this, &context](const engine::CachingAllocator::Event& event) {
      using Kind = engine::CachingAllocator::Event::Kind;
      if (event.kind == Kind::Allocate) note_situation(context.autograd());
      if (event.kind == Kind::Reserve) take(Occasion::BeforeReserving, event.bytes);
      if (event.kind == Kind::EmptyCache) take(Occasion::AfterEmptyCache);
      if (event.kind == Kind::OutOfMemory) take(Occasion::OutOfMemory);
    });
  }
  AllocatorAudit(const AllocatorAudit&) = delete;
  AllocatorAudit& operator=(const AllocatorAudit&) = delete;
  ~AllocatorAudit() { allocator_.observe({}); }

  void take(Occasion occasion, std::int64_t request = 0) {
    if (allowance_ <= 0) return;
    trace_.allocator.push_back(state_of(allocator_, occasion, request));
    trace_.allocator.back().sample = trace_.samples.size();
    trace_.allocator.back().taken = device_.taken();
    allowance_ -= 2 * allocator_.stats().blocks + 8;
  }

 private:
  static constexpr std::int64_t kMaxBlocksCopied = 200'000;

  /// How deep into an op the allocation comes, and what there would be to unwind around it.
  void note_situation(const engine::AutogradState& state) {
    earlier_in_op_ = std::exchange(op_, state.operations) == state.operations ? earlier_in_op_ + 1 : 0;
    unsigned situation = std::min(earlier_in_op_, 3U);
    for (const bool flag : {state.pass != nullptr, state.grad_enabled, state.saved_tensor_hooks.empty()})
      situation = 2 * situation + (flag ? 1 : 0);
    trace_.allocation_situations |= 1U << situation;
  }

  engine::CachingAllocator& allocator_;
  const MeteredDevice& device_;
  Trace& trace_;
  std::int64_t allowance_;
  std::int64_t op_ = -1;
  unsigned earlier_in_op_ = 0;
};

class EngineTarget final : public Target {
 public:
  EngineTarget(std::shared_ptr<engine::Device> device, engine::Defects defects)
      : defects_(defects), device_(std::move(device)) {}

  std::string name() const override { return device_->name(); }

  Trace run(const loop::Program& program, const Plan& plan) override {
    loop::Heap heap;
    const auto device = std::make_shared<MeteredDevice>(device_);
    Trace trace = run_in_new_context(program, plan, heap, device);
    if (!trace.crash && (heap.size() > 0 || device->taken() > 0)) trace.crash = "memory outlives its context";
    return trace;
  }

 private:
  Trace run_in_new_context(const loop::Program& program, const Plan& plan, loop::Heap& heap,
                           const std::shared_ptr<MeteredDevice>& device) const {
    engine::Context context(device, defects_);
    engine::CachingAllocator& allocator = context.allocator();
    if (plan.memory) allocator.set_capacity(*plan.memory);
    if (plan.failing_allocations)
      allocator.fail_allocations(plan.failing_allocations->first, plan.failing_allocations->second);

    const std::unique_ptr<loop::Machine> machine = make_engine_machine(context, heap);
    Recorder recorder(program, heap, *machine, plan);
    Trace& trace = recorder.trace();
    AllocatorAudit audit(context, *device, trace, plan.audit_allocator);
    std::optional<GradientAudit> gradients;
    if (plan.audit_gradients && device_->computes()) gradients.emplace(context, trace);
    const auto survive = [&](const auto& part) {
      try {
        part();
      } catch (const engine::OutOfMemory& error) {
        trace.out_of_memory = true;
        trace.exhausted = error.what();
      } catch (const std::logic_error& error) {
        trace.crash = error.what();
      }
    };
    const auto iterate = [&] {
      while (recorder.iterate()) audit.take(Occasion::Routine);
    };
    survive([&] {
      recorder.set_up();
      iterate();
    });
    if (plan.failing_allocations && trace.out_of_memory && heap.now.iteration >= 0) {
      const engine::AutogradState& state = context.autograd();
      if (!state.grad_enabled || !state.saved_tensor_hooks.empty() || state.pass != nullptr) {
        trace.crash = "a failed allocation left the grad mode or the hooks changed";
      }
      allocator.fail_allocations(0, 0);
      trace.out_of_memory = false;
      trace.exhausted.reset();
      survive(iterate);
    }
    audit.take(Occasion::Routine);
    return recorder.finish();
  }

  engine::Defects defects_;
  std::shared_ptr<engine::Device> device_;
};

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
    state.segments.push_back({segment.size, segment.small, {}});
    auto& blocks = state.segments.back().blocks;
    blocks.reserve(segment.blocks.size());
    for (const auto& block : segment.blocks) blocks.push_back({block.offset, block.size, block.requested});
  }
  return state;
}

std::unique_ptr<Target> engine_target(const EngineOptions& options) {
  engine::Defects defects;
  for (const std::string& name : options.defects) defects.add(engine::defect_named(name));
  return std::make_unique<EngineTarget>(engine::open_device(options.device), defects);
}

std::unique_ptr<Target> engine_target_on(std::shared_ptr<engine::Device> device) {
  return std::make_unique<EngineTarget>(std::move(device), engine::Defects());
}

}  // namespace leakloop
