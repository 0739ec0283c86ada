#pragma once

#include <functional>
#include <vector>

#include "engine/tensor/tensor.h"

namespace leakloop::engine {

/// Sees a tensor's gradient during backward.
class Hook : public Object {
 public:
  explicit Hook(Context& context) : Object(context), counted_(context.autograd().hooks) {}
  std::string_view kind() const override { return "hook"; }
  /// Returns the gradient to go on with, or an undefined tensor to keep this one.
  virtual Tensor call(const Tensor& grad) = 0;

 private:
  Counted counted_;
};

/// Shared by a tensor and its node, so that hooks work on after the tensor has gone.
class HookList final : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "hooks"; }

  /// Passes `grad` through the hooks in order.
  Tensor run(Tensor grad);

  std::vector<Ref<Hook>> entries;

 protected:
  void visit(const RefVisitor& visitor) override;
};

/// In PyTorch the pieces of a split have one node, so each piece owns the hooks of all. Here each has a node
/// of its own, and in a context that `owns_as_pytorch` those nodes share this.
class SiblingHooks final : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "hooks"; }

  std::vector<Ref<HookList>> lists;

 protected:
  void visit(const RefVisitor& visitor) override {
    for (Ref<HookList>& list : lists) visitor("hooks", list);
  }
};

/// Keeps nothing alive.
class HookHandle {
 public:
  HookHandle(const HookList& list, const Hook& hook) : list_(list), hook_(hook) {}
  void remove() const;

 private:
  Weak<HookList> list_;
  Weak<Hook> hook_;
};

HookHandle register_hook(const Tensor& tensor, const Ref<Hook>& hook);
HookHandle register_hook(const Tensor& tensor, std::function<Tensor(const Tensor&)> function);

/// Makes backward fill `.grad` of a tensor that is no leaf.
void retain_grad(const Tensor& tensor);

}  // namespace leakloop::engine
