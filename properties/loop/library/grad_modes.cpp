// `no_grad`, `enable_grad` and `inference_mode`.

#include "properties/loop/library/protocols.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

using Inference = Interpreter::Inference;

class GradModeGuard final : public Guard {
 public:
  GradModeGuard(Heap& heap, bool enabled) : Guard(heap), enabled_(enabled) {}
  std::uint64_t fingerprint() const override { return static_cast<std::uint64_t>(enabled_); }
  void around(Interpreter& in, const std::function<void()>& body) override {
    if (enabled_ && in.inference == Inference::On)
      unsupported("enable_grad under inference_mode is not in the loop language");
    const GradModeScope scope(in.machine(), enabled_);
    body();
  }

 private:
  bool enabled_;
};

class InferenceGuard final : public Guard {
 public:
  InferenceGuard(Heap& heap, bool is_on) : Guard(heap), is_on_(is_on) {}
  std::uint64_t fingerprint() const override { return is_on_ ? 2 : 3; }
  void around(Interpreter& in, const std::function<void()>& body) override {
    require_current_machine(in, "inference_mode");
    const Finally restore([&in, was_on = in.inference == Inference::On] { set_mode(in, was_on); });
    set_mode(in, is_on_);
    const GradModeScope scope(in.machine(), !is_on_);
    body();
  }

 private:
  static void set_mode(Interpreter& in, bool is_on) {
    in.inference = is_on ? Inference::On : Inference::Off;
    in.machine().set_inference_mode(is_on);
  }

  bool is_on_;
};

}  // namespace

void require_current_machine(Interpreter& in, std::string_view feature) {
  if (in.machine().revision() < Machine::kRevision)
    throw LimitExceeded(fmt::format("{} needs a machine of revision {}", feature, Machine::kRevision));
}

void check_inference_tensors(Interpreter& in, std::span<const Value> inputs, bool writes_first) {
  Machine& machine = in.machine();
  if (writes_first && machine.is_read_only(inputs[0]))
    fail("a tensor made under inference_mode cannot be changed in place outside it; clone() it first");
  for (const Value& input : inputs) {
    if (machine.grad_enabled() && machine.is_inference(input) && machine.requires_grad(input))
      unsupported("training a tensor that was made under inference_mode is not in the loop language");
  }
}

void add_grad_modes(Library& library) {
  for (const bool enabled : {false, true}) {
    library
        .function(enabled ? "torch.enable_grad" : "torch.no_grad", "",
                  [enabled](Call& c) { return Value(Type::Guard, c.in.heap().make<GradModeGuard>(enabled)); })
        .is_decorator = true;
  }
  library
      .function("torch.inference_mode", "mode=",
                [](Call& c) { return Value(Type::Guard, c.in.heap().make<InferenceGuard>(c.flag(0, true))); })
      .is_decorator = true;
}

}  // namespace leakloop::loop
