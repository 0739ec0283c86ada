#pragma once

#include "engine/autograd/backward.h"
#include "engine/autograd/history.h"
#include "engine/ops/ops.h"
#include "properties/targets/engine_bridge.h"

namespace leakloop {

/// Lets the interpreter drive an engine context.
class EngineMachine : public loop::Machine {
 public:
  using Value = loop::Value;
  using Values = loop::Values;
  using Callback = loop::Ref<loop::Callback>;

  EngineMachine(engine::Context& context, loop::Heap& heap) : context_(context), heap_(heap) {}

  Value create(const Layout& layout, const Initializer& initializer) override {
    return wrap(engine::create(context_, layout, initializer));
  }
  Value apply(Op op, std::span<const Value> inputs, const Attrs& attrs) override {
    if (inputs.size() > 2) return wrap(engine::apply(op, bridge::unwrap(inputs), attrs));
    const std::array pair{bridge::unwrap(inputs.front()), bridge::unwrap(inputs.back())};
    return wrap(engine::apply(op, std::span(pair).first(inputs.size()), attrs));
  }
  void apply_in_place(Op op, std::span<const Value> inputs, const Attrs& attrs) override {
    engine::apply_in_place(op, bridge::unwrap(inputs), attrs);
  }
  Values split(const Value& tensor, std::span<const Range> ranges) override {
    return bridge::wrap(heap_, engine::split(bridge::unwrap(tensor), ranges));
  }
  double item(const Value& tensor) override { return bridge::unwrap(tensor).item(); }
  void empty_cache() override { context_.allocator().empty_cache(); }

  Value detach(const Value& tensor) override { return unlocked(bridge::unwrap(tensor).detach()); }
  void detach_in_place(const Value& tensor) override { bridge::unwrap(tensor).detach_in_place(); }
  Value data(const Value& tensor) override { return unlocked(bridge::unwrap(tensor).data()); }
  void set_data(const Value& tensor, const Value& data) override {
    bridge::unwrap(tensor).set_data(bridge::unwrap(data));
  }
  Value grad(const Value& tensor) override { return wrap(bridge::unwrap(tensor).grad()); }
  void set_grad(const Value& tensor, const Value& grad) override {
    bridge::unwrap(tensor).set_grad(bridge::unwrap(grad));
  }
  bool requires_grad(const Value& tensor) override { return bridge::unwrap(tensor).requires_grad(); }
  void set_requires_grad(const Value& tensor, bool wanted) override {
    bridge::unwrap(tensor).set_requires_grad(wanted);
  }
  bool is_leaf(const Value& tensor) override { return engine::is_leaf(bridge::unwrap(tensor)); }

  bool grad_enabled() const override { return context_.autograd().grad_enabled; }
  void set_grad_enabled(bool enabled) override { context_.autograd().grad_enabled = enabled; }
  void set_inference_mode(bool is_on) override { context_.autograd().is_inference = is_on; }
  bool is_inference(const Value& tensor) override { return bridge::unwrap(tensor)->storage->is_inference(); }
  bool is_read_only(const Value& tensor) override {
    return is_inference(tensor) && !bridge::unwrap(tensor)->is_unlocked;
  }
  Values backward(const loop::BackwardRequest& request) override {
    const engine::BackwardOptions options{request.retain_graph, request.create_graph};
    if (!request.inputs.empty()) {
      return bridge::wrap(heap_, engine::grad(bridge::unwrap(request.roots), bridge::unwrap(request.grads),
                                              bridge::unwrap(request.inputs), options));
    }
    engine::backward(bridge::unwrap(request.roots), bridge::unwrap(request.grads), options);
    return {};
  }
  void retain_grad(const Value& tensor) override { engine::retain_grad(bridge::unwrap(tensor)); }
  Value register_hook(const Value& tensor, Callback hook) override {
    const engine::Ref<engine::Hook> entry = engine::make<bridge::Hook>(context_, std::move(hook));
    return {loop::Type::Handle,
            heap_.make<HandleValue>(engine::register_hook(bridge::unwrap(tensor), entry))};
  }
  void remove_hook(const Value& handle) override { handle.as<HandleValue>().handle.remove(); }

  void push_saved_hooks(Callback pack, Callback unpack) override {
    context_.autograd().saved_tensor_hooks.emplace_back(
        engine::make<bridge::SavedTensorHooks>(context_, std::move(pack), std::move(unpack)));
  }
  void push_checkpoint(Callback recompute, std::span<const Value> inputs) override {
    auto hooks = engine::checkpoint_hooks(context_,
                                          engine::make<bridge::Recomputation>(context_, std::move(recompute)),
                                          bridge::unwrap(inputs));
    context_.autograd().saved_tensor_hooks.push_back(std::move(hooks));
  }
  void pop_saved_hooks() override { context_.autograd().saved_tensor_hooks.pop_back(); }
  Values apply_function(const void* identity, std::span<const Value> inputs,
                        const std::function<loop::Forwarded()>& forward) override {
    engine::FunctionCall call{.function = identity, .inputs = bridge::unwrap(inputs)};
    call.edges = engine::function_edges(call.inputs);
    {
      const engine::NoGrad no_grad(context_);
      const loop::Forwarded done = forward();
      call.outputs = bridge::unwrap(done.outputs);
      call.to_save = bridge::unwrap(done.to_save);
      call.dirty = bridge::unwrap(done.dirty);
      call.derivative = engine::make<bridge::Derivative>(context_, done.backward);
    }
    return bridge::wrap(heap_, engine::record_function(context_, std::move(call)));
  }

  void imitate(loop::Hardware hardware) { hardware_ = hardware; }
  loop::Hardware hardware() const override { return hardware_; }
  loop::Placement placement_of(const Value& tensor) override {
    return bridge::unwrap(tensor)->storage->is_on_host() ? loop::Placement::Host : loop::Placement::Device;
  }
  void set_placement(loop::Placement placement) override {
    if (hardware_ != loop::Hardware::GpuAndHost) return;
    context_.allocates_on_host = placement == loop::Placement::Host;
    if (placement == loop::Placement::WithInputs) context_.allocates_on_host.reset();
  }

  int revision() const override { return kRevision; }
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
  struct HandleValue final : loop::Object {
    HandleValue(loop::Heap& heap, const engine::HookHandle& held) : Object(heap), handle(held) {}
    std::string_view kind() const override { return "hook handle"; }
    engine::HookHandle handle;
  };

  Value unlocked(engine::Tensor tensor) const {
    tensor->is_unlocked = !context_.autograd().is_inference;
    return wrap(std::move(tensor));
  }
  Value wrap(engine::Tensor tensor) const { return bridge::wrap(heap_, std::move(tensor)); }

  engine::Context& context_;
  loop::Heap& heap_;
  loop::Hardware hardware_ = loop::Hardware::Cpu;
};

std::unique_ptr<loop::Machine> make_engine_machine(engine::Context& context, loop::Heap& heap);

}  // namespace leakloop
