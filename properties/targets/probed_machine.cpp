#include "properties/targets/probed_machine.h"

#include "properties/targets/engine_machine.h"

namespace leakloop {
namespace {

using bridge::unwrap;

class ProbedMachine final : public EngineMachine {
 public:
  using Use = OwnershipProbe::Use;

  ProbedMachine(engine::Context& context, loop::Heap& heap, OwnershipProbe& probe)
      : EngineMachine(context, heap), probe_(probe) {}

  Value apply(Op op, std::span<const Value> inputs, const Attrs& attrs) override {
    const NotedUse use(*this, Use::Operand, inputs);
    return EngineMachine::apply(op, inputs, attrs);
  }
  void apply_in_place(Op op, std::span<const Value> inputs, const Attrs& attrs) override {
    const NotedUse use(*this, Use::Overwrite, inputs.first(1));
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
  Value register_hook(const Value& tensor, Callback hook) override {
    return EngineMachine::register_hook(noted(Use::RegisterHook, tensor), std::move(hook));
  }
  void remove_hook(const Value& handle) override {
    noted(Use::RemoveHook, Value::none());
    EngineMachine::remove_hook(handle);
  }
  void push_checkpoint(Callback recompute, std::span<const Value> inputs) override {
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
    std::optional<NotedUse> use;
    return EngineMachine::apply_function(identity, inputs, [&] {
      loop::Forwarded done = forward();
      noted(Use::FunctionOutput, done.outputs.empty() ? Value::none() : done.outputs[0], &done);
      for (const Value& dirty : done.dirty) noted(Use::FunctionDirty, dirty, &done);
      use.emplace(*this, Use::FunctionSaved, done.to_save, &done);
      return done;
    });
  }

 private:
  /// Notes a use of some tensors, and then how it has ended.
  class NotedUse {
   public:
    NotedUse(ProbedMachine& machine, Use use, std::span<const Value> tensors,
             const loop::Forwarded* call = nullptr)
        : probe_(machine.probe_) {
      for (const Value& tensor :
           tensors.first(probe_.is_looking() ? std::min(tensors.size(), situations_.size()) : 0))
        situations_[count_++] = probe_.note(use, unwrap(tensor), call);
    }
    NotedUse(const NotedUse&) = delete;
    NotedUse& operator=(const NotedUse&) = delete;
    ~NotedUse() {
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

}  // namespace leakloop
