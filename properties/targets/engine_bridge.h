#pragma once

// The objects that join the interpreter's heap and the engine's: each side holds the other's through one.

#include "engine/autograd/checkpoint.h"
#include "engine/autograd/function.h"
#include "properties/loop/machine.h"

namespace leakloop::bridge {

class TensorValue final : public loop::TensorObject {
 public:
  TensorValue(loop::Heap& heap, engine::Tensor held) : TensorObject(heap), tensor(std::move(held)) {}
  const Layout& layout() const override { return tensor.layout(); }
  bool& is_parameter() override { return tensor->is_parameter; }
  void cut() override { tensor = {}; }

  engine::Tensor tensor;
};

inline engine::Tensor unwrap(const loop::Value& value) {
  return value.is_given() ? value.to_tensor().as<TensorValue>().tensor : engine::Tensor();
}

inline loop::Value wrap(loop::Heap& heap, engine::Tensor tensor) {
  if (!tensor.defined()) return loop::Value::none();
  return {loop::Type::Tensor, heap.make<TensorValue>(std::move(tensor))};
}

inline engine::Tensors unwrap(std::span<const loop::Value> values) {
  engine::Tensors tensors;
  tensors.reserve(values.size());
  for (const loop::Value& value : values) tensors.push_back(unwrap(value));
  return tensors;
}

inline loop::Values wrap(loop::Heap& heap, engine::Tensors tensors) {
  loop::Values values;
  values.reserve(tensors.size());
  for (engine::Tensor& tensor : tensors) values.push_back(wrap(heap, std::move(tensor)));
  return values;
}

/// An engine object that holds values of the interpreter.
class HoldsValues {
 public:
  virtual ~HoldsValues() = default;
  virtual void visit_values(loop::HoldVisitor& visitor) = 0;
};

/// An engine object that is nothing but one callback.
template <class Base, class Callback>
class Forwarding : public Base, public HoldsValues {
 public:
  Forwarding(engine::Context& context, loop::Ref<Callback> callback)
      : Base(context), callback_(std::move(callback)) {}
  void visit_values(loop::HoldVisitor& visitor) override { visitor("callback", callback_); }

 protected:
  loop::Heap& heap() const { return callback_->heap(); }
  loop::Ref<Callback> callback_;
};

class Hook final : public Forwarding<engine::Hook, loop::Callback> {
 public:
  using Forwarding::Forwarding;
  engine::Tensor call(const engine::Tensor& grad) override {
    return unwrap(callback_->call({wrap(heap(), grad)}));
  }
};

class Recomputation final : public Forwarding<engine::Recomputation, loop::Callback> {
 public:
  using Forwarding::Forwarding;
  void run(engine::Tensors inputs) override { callback_->call(wrap(heap(), std::move(inputs))); }
};

class Derivative final : public Forwarding<engine::Derivative, loop::BackwardCallback> {
 public:
  using Forwarding::Forwarding;
  engine::Tensors backward(engine::Tensors grads, const std::function<engine::Tensors()>& saved) override {
    return unwrap(callback_->call(wrap(heap(), std::move(grads)), [&] { return wrap(heap(), saved()); }));
  }
};

class Packed final : public Forwarding<engine::Packed, loop::Callback> {
 public:
  Packed(engine::Context& context, loop::Ref<loop::Callback> unpack, loop::Value value)
      : Forwarding(context, std::move(unpack)), value_(std::move(value)) {}
  engine::Tensor unpack() override { return unwrap(callback_->call({value_}).to_tensor()); }
  void visit_values(loop::HoldVisitor& visitor) override {
    visitor("value", value_.hold);
    Forwarding::visit_values(visitor);
  }

 private:
  loop::Value value_;
};

class SavedTensorHooks final : public Forwarding<engine::SavedTensorHooks, loop::Callback> {
 public:
  SavedTensorHooks(engine::Context& context, loop::Ref<loop::Callback> pack, loop::Ref<loop::Callback> unpack)
      : Forwarding(context, std::move(pack)), unpack_(std::move(unpack)) {}
  engine::Ref<engine::Packed> pack(const engine::Tensor& tensor) override {
    return engine::make<Packed>(context(), unpack_, callback_->call({wrap(heap(), tensor)}));
  }

 private:
  loop::Ref<loop::Callback> unpack_;
};

/// Adds the engine's objects to a drawing of the interpreter's heap, and leaves the mere joints out of its
/// links.
void draw_engine(engine::Context& context, loop::Heap& heap, loop::HeapDrawing& drawing);

}  // namespace leakloop::bridge
