#include "properties/targets/engine_machine.h"

#include "engine/autograd/backward.h"
#include "engine/autograd/history.h"
#include "engine/ops/ops.h"
#include "properties/targets/engine_bridge.h"

namespace leakloop {
namespace {

using bridge::unwrap;
using loop::Callback;
using loop::Ref;
using loop::Value;
using loop::Values;

struct HandleValue final : loop::Object {
  HandleValue(loop::Heap& heap, const engine::HookHandle& held) : Object(heap), handle(held) {}
  std::string_view kind() const override { return "hook handle"; }
  engine::HookHandle handle;
};

class EngineMachine : public loop::Machine {
 public:
  EngineMachine(engine::Context& context, loop::Heap& heap) : context_(context), heap_(heap) {}

  Value create(const Layout& layout, const Initializer& initializer) override {
    return wrap(engine::create(context_, layout, initializer));
  }
  Value apply(Op op, std::span<const Value> inputs, const Attrs& attrs) override {
    if (inputs.size() > 2) return wrap(engine::apply(op, unwrap(inputs), attrs));
    const std::array pair{unwrap(inputs.front()), unwrap(inputs.back())};
    return wrap(engine::apply(op, std::span(pair).first(inputs.size()), attrs));
  }
  void apply_in_place(Op op, std::span<const Value> inputs, const Attrs& attrs) override {
    engine::apply_in_place(op, unwrap(inputs), attrs);
  }
  Values split(const Value& tensor, std::span<const Range> ranges) override {
    return bridge::wrap(heap_, engine::split(unwrap(tensor), ranges));
  }
  double item(const Value& tensor) override { return unwrap(tensor).item(); }
  void empty_cache() override { context_.allocator().empty_cache(); }

  Value detach(const Value& tensor) override { return wrap(unwrap(tensor).detach()); }
  void detach_in_place(const Value& tensor) override { unwrap(tensor).detach_in_place(); }
  Value data(const Value& tensor) override { return wrap(unwrap(tensor).data()); }
  void set_data(const Value& tensor, const Value& data) override { unwrap(tensor).set_data(unwrap(data)); }
  Value grad(const Value& tensor) override { return wrap(unwrap(tensor).grad()); }
  void set_grad(const Value& tensor, const Value& grad) override { unwrap(tensor).set_grad(unwrap(grad)); }
  bool requires_grad(const Value& tensor) override { return unwrap(tensor).requires_grad(); }
  void set_requires_grad(const Value& tensor, bool wanted) override {
    unwrap(tensor).set_requires_grad(wanted);
  }
  bool is_leaf(const Value& tensor) override { return engine::is_leaf(unwrap(tensor)); }

  bool grad_enabled() const override { return context_.autograd().grad_enabled; }
  void set_grad_enabled(bool enabled) override { context_.autograd().grad_enabled = enabled; }
  Values backward(const loop::BackwardRequest& request) override {
    const engine::BackwardOptions options{request.retain_graph, request.create_graph};
    if (!request.inputs.empty()) {
      return bridge::wrap(
          heap_, engine::grad(unwrap(request.roots), unwrap(request.grads), unwrap(request.inputs), options));
    }
    engine::backward(unwrap(request.roots), unwrap(request.grads), options);
    return {};
  }
  void retain_grad(const Value& tensor) override { engine::retain_grad(unwrap(tensor)); }
  Value register_hook(const Value& tensor, Ref<Callback> hook) override {
    const engine::Ref<engine::Hook> entry = engine::make<bridge::Hook>(context_, std::move(hook));
    return {loop::Type::Handle, heap_.make<HandleValue>(engine::register_hook(unwrap(tensor), entry))};
  }
  void remove_hook(const Value& handle) override { handle.as<HandleValue>().handle.remove(); }

  void push_saved_hooks(Ref<Callback> pack, Ref<Callback> unpack) override {
    context_.autograd().saved_tensor_hooks.emplace_back(
        engine::make<bridge::SavedTensorHooks>(context_, std::move(pack), std::move(unpack)));
  }
  void push_checkpoint(Ref<Callback> recompute, std::span<const Value> inputs) override {
    auto hooks = engine::checkpoint_hooks(
        context_, engine::make<bridge::Recomputation>(context_, std::move(recompute)), unwrap(inputs));
    context_.autograd().saved_tensor_hooks.push_back(std::move(hooks));
  }
  void pop_saved_hooks() override { context_.autograd().saved_tensor_hooks.pop_back(); }
  Values apply_function(const void* identity, std::span<const Value> inputs,
                        const std::function<loop::Forwarded()>& forward) override {
    engine::FunctionCall call{.function = identity, .inputs = unwrap(inputs)};
    call.edges = engine::function_edges(call.inputs);
    {
      const engine::NoGrad no_grad(context_);
      const loop::Forwarded done = forward();
      call.outputs = unwrap(done.outputs);
      call.to_save = unwrap(done.to_save);
      call.dirty = unwrap(done.dirty);
      call.derivative = engine::make<bridge::Derivative>(context_, done.backward);
    }
    return bridge::wrap(heap_, engine::record_function(context_, std::move(call)));
  }

  loop::Usage usage() const override {
    const engine::MemoryStats& memory = context_.memory();
    const engine::AutogradState& state = context_.autograd();
    return {.live = {memory.requested.current, memory.blocks, state.nodes.live, state.saved.live,
                     state.hooks.live},
            .recorded = state.nodes.made + state.saved.made,
            .operations = state.operations,
            .peak_bytes = memory.requested.peak,
            .allocated_bytes = memory.allocated.current,
            .reserved_bytes = memory.reserved.current,
            .peak_reserved_bytes = memory.reserved.peak,
            .allocations = memory.allocations};
  }
  void complete(loop::HeapDrawing& drawing) override { bridge::draw_engine(context_, heap_, drawing); }

 private:
  Value wrap(engine::Tensor tensor) const { return bridge::wrap(heap_, std::move(tensor)); }

  engine::Context& context_;
  loop::Heap& heap_;
};

/// Shows a probe each tensor that the loop hands to the engine.
class ProbedMachine final : public EngineMachine {
 public:
  using Use = OwnershipProbe::Use;

  ProbedMachine(engine::Context& context, loop::Heap& heap, OwnershipProbe& probe)
      : EngineMachine(context, heap), probe_(probe) {}

  Value apply(Op op, std::span<const Value> inputs, const Attrs& attrs) override {
    const Outcome outcome(*this, Use::Operand, inputs);
    return EngineMachine::apply(op, inputs, attrs);
  }
  void apply_in_place(Op op, std::span<const Value> inputs, const Attrs& attrs) override {
    const Outcome outcome(*this, Use::Overwrite, inputs.first(1));
    EngineMachine::apply_in_place(op, inputs, attrs);
  }
  Values split(const Value& tensor, std::span<const Range> ranges) override {
    return EngineMachine::split(noted(Use::Split, tensor), ranges);
  }
  Value detach(const Value& tensor) override { return EngineMachine::detach(noted(Use::Detach, tensor)); }
  void detach_in_place(const Value& tensor) override {
    EngineMachine::detach_in_place(noted(Use::DetachInPlace, tensor));
  }
  void set_data(const Value& tensor, const Value& data) override {
    EngineMachine::set_data(noted(Use::SetData, tensor), data);
  }
  void set_grad(const Value& tensor, const Value& grad) override {
    EngineMachine::set_grad(noted(Use::SetGrad, tensor), grad);
  }
  void retain_grad(const Value& tensor) override {
    EngineMachine::retain_grad(noted(Use::RetainGrad, tensor));
  }
  Value register_hook(const Value& tensor, Ref<Callback> hook) override {
    return EngineMachine::register_hook(noted(Use::RegisterHook, tensor), std::move(hook));
  }
  void remove_hook(const Value& handle) override {
    noted(Use::RemoveHook, Value::none());
    EngineMachine::remove_hook(handle);
  }
  void push_checkpoint(Ref<Callback> recompute, std::span<const Value> inputs) override {
    for (const Value& input : inputs) noted(Use::CheckpointInput, input);
    EngineMachine::push_checkpoint(std::move(recompute), inputs);
  }
  Values backward(const loop::BackwardRequest& request) override {
    if (probe_.is_looking())
      probe_.note_pass(unwrap(request.roots), request.retain_graph.value_or(request.create_graph),
                       request.create_graph);
    return EngineMachine::backward(request);
  }
  Values apply_function(const void* identity, std::span<const Value> inputs,
                        const std::function<loop::Forwarded()>& forward) override {
    for (const Value& input : inputs) noted(Use::FunctionInput, input);
    std::optional<Outcome> outcome;
    return EngineMachine::apply_function(identity, inputs, [&] {
      loop::Forwarded done = forward();
      noted(Use::FunctionOutput, done.outputs.empty() ? Value::none() : done.outputs[0], &done);
      for (const Value& dirty : done.dirty) noted(Use::FunctionDirty, dirty, &done);
      outcome.emplace(*this, Use::FunctionSaved, done.to_save, &done);
      return done;
    });
  }

 private:
  /// Notes a use of some tensors, and then how it has ended.
  class Outcome {
   public:
    Outcome(ProbedMachine& machine, Use use, std::span<const Value> tensors,
            const loop::Forwarded* call = nullptr)
        : probe_(machine.probe_) {
      for (const Value& tensor :
           tensors.first(probe_.is_looking() ? std::min(tensors.size(), situations_.size()) : 0))
        situations_[count_++] = probe_.note(use, unwrap(tensor), call);
    }
    Outcome(const Outcome&) = delete;
    Outcome& operator=(const Outcome&) = delete;
    ~Outcome() {
      for (const auto situation : std::span(situations_).first(count_))
        probe_.note_outcome(situation, std::uncaught_exceptions() > exceptions_);
    }

   private:
    OwnershipProbe& probe_;
    std::array<OwnershipProbe::Situation, 3> situations_{};
    std::size_t count_ = 0;
    int exceptions_ = std::uncaught_exceptions();
  };

  const Value& noted(Use use, const Value& tensor, const loop::Forwarded* call = nullptr) {
    if (probe_.is_looking()) probe_.note(use, unwrap(tensor), call);
    return tensor;  // NOLINT(bugprone-return-const-ref-from-parameter): callers pass it on at once
  }

  OwnershipProbe& probe_;
};

}  // namespace

std::unique_ptr<loop::Machine> make_probed_machine(engine::Context& context, loop::Heap& heap,
                                                   OwnershipProbe& probe) {
  return std::make_unique<ProbedMachine>(context, heap, probe);
}

std::unique_ptr<loop::Machine> make_engine_machine(engine::Context& context, loop::Heap& heap) {
  return std::make_unique<EngineMachine>(context, heap);
}

}  // namespace leakloop
