#include "properties/targets/engine_target.h"

#include "properties/targets/allocator_audit.h"
#include "properties/targets/engine_machine.h"
#include "properties/targets/gradient_audit.h"
#include "properties/targets/probed_machine.h"
#include "properties/targets/waste_audit.h"
#include "properties/trace/recorder.h"

namespace leakloop {
namespace {

class EngineTarget final : public Target {
 public:
  EngineTarget(std::shared_ptr<engine::Device> device, engine::Defects defects)
      : defects_(defects), device_(std::move(device)) {}

  std::string name() const override { return device_->name(); }
  const TargetProfile& profile() const override { return kEngineProfile; }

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

    std::optional<OwnershipProbe> probe;
    if (plan.ownership_features != nullptr) probe.emplace(context, *plan.ownership_features);
    const std::unique_ptr<loop::Machine> machine =
        probe ? make_probed_machine(context, heap, *probe) : make_engine_machine(context, heap);
    context.autograd().owns_as_pytorch = plan.rules == Rules::PyTorch;
    if (!device_->computes()) static_cast<EngineMachine&>(*machine).imitate(plan.hardware);
    Recorder recorder(program, heap, *machine, plan);
    if (probe) probe->follow(recorder.interpreter());
    Trace& trace = recorder.trace();
    AllocatorAudit audit(context, *device, heap.now, plan, trace);
    std::optional<GradientAudit> gradients;
    if (plan.audit_gradients && device_->computes()) gradients.emplace(context, trace);
    std::optional<WasteAudit> waste;
    if (plan.audit_waste) waste.emplace(context, trace);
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
      while (recorder.iterate()) audit.take();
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
    audit.finish();
    if (probe) {
      for (const AllocatorState& state : trace.allocator)
        probe->note_allocator(state, plan.memory.has_value());
    }
    return recorder.finish();
  }

  engine::Defects defects_;
  std::shared_ptr<engine::Device> device_;
};

}  // namespace

std::unique_ptr<Target> engine_target(const EngineOptions& options) {
  engine::Defects defects;
  for (const std::string& name : options.defects) defects.add(engine::defect_named(name));
  return std::make_unique<EngineTarget>(engine::open_device(options.device), defects);
}

std::unique_ptr<Target> engine_target_on(std::shared_ptr<engine::Device> device) {
  return std::make_unique<EngineTarget>(std::move(device), engine::Defects());
}

}  // namespace leakloop
