#include "properties/targets/engine_target.h"

#include "properties/targets/engine_machine.h"
#include "properties/targets/recorder.h"

namespace leakloop {
namespace {

using Occasion = AllocatorState::Occasion;

/// Copies the allocator's state into a trace, for as long as that stays cheap.
class AllocatorAudit {
 public:
  AllocatorAudit(engine::CachingAllocator& allocator, Trace& trace, bool wanted)
      : allocator_(allocator), trace_(trace), allowance_(wanted ? kMaxBlocksCopied : 0) {
    if (!wanted) return;
    allocator.observe([this](const engine::CachingAllocator::Event& event) {
      using Kind = engine::CachingAllocator::Event::Kind;
      if (event.kind == Kind::Reserve) take(Occasion::BeforeReserving, event.bytes);
      if (event.kind == Kind::EmptyCache) take(Occasion::AfterEmptyCache);
    });
  }
  AllocatorAudit(const AllocatorAudit&) = delete;
  AllocatorAudit& operator=(const AllocatorAudit&) = delete;
  ~AllocatorAudit() { allocator_.observe({}); }

  void take(Occasion occasion, std::int64_t request = 0) {
    if (allowance_ <= 0) return;
    trace_.allocator.push_back(state_of(allocator_, occasion, request));
    trace_.allocator.back().sample = trace_.samples.size();
    allowance_ -= 2 * allocator_.stats().blocks + 8;
  }

 private:
  static constexpr std::int64_t kMaxBlocksCopied = 200'000;

  engine::CachingAllocator& allocator_;
  Trace& trace_;
  std::int64_t allowance_;
};

class EngineTarget final : public Target {
 public:
  explicit EngineTarget(const EngineOptions& options) {
    for (const std::string& name : options.defects) defects_.add(engine::defect_named(name));
    device_ = engine::open_device(options.device);
  }

  std::string name() const override { return device_->name(); }

  Trace run(const loop::Program& program, const Plan& plan) override {
    loop::Heap heap;
    engine::Context context(device_, defects_);
    engine::CachingAllocator& allocator = context.allocator();
    if (plan.memory) allocator.set_capacity(*plan.memory);
    if (plan.failing_allocations)
      allocator.fail_allocations(plan.failing_allocations->first, plan.failing_allocations->second);

    const std::unique_ptr<loop::Machine> machine = make_engine_machine(context, heap);
    Recorder recorder(program, heap, *machine, plan);
    Trace& trace = recorder.trace();
    AllocatorAudit audit(allocator, trace, plan.audit_allocator);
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

 private:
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
  return std::make_unique<EngineTarget>(options);
}

}  // namespace leakloop
