#include "engine/autograd/hooks.h"

#include "engine/autograd/accumulator.h"
#include "engine/autograd/history.h"

namespace leakloop::engine {
namespace {

class FunctionHook final : public Hook {
 public:
  FunctionHook(Context& context, std::function<Tensor(const Tensor&)> function)
      : Hook(context), function_(std::move(function)) {}
  Tensor call(const Tensor& grad) override { return function_(grad); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

}  // namespace

void HookList::visit(const RefVisitor& visitor) {
  for (Ref<Hook>& hook : entries) visitor("hook", hook);
}

Tensor HookList::run(Tensor grad) {
  if (entries.empty()) return grad;
  if (grad.defined()) grad = fresh_gradient(std::move(grad));
  const Dims sizes = grad.defined() ? grad.sizes() : Dims{};
  const std::vector<Ref<Hook>> hooks = entries;  // a hook may add or remove hooks
  for (const Ref<Hook>& hook : hooks) {
    Tensor replacement = hook->call(grad);
    if (!replacement.defined()) continue;
    if (!grad.defined()) fail("a hook cannot replace a gradient that is None");
    if (replacement.sizes() != grad.sizes() || replacement.dtype() != grad.dtype()) {
      fail("a hook changed a gradient from {} to {}", to_string(grad.layout()),
           to_string(replacement.layout()));
    }
    grad = std::move(replacement);
  }
  if (grad.defined() && (grad.sizes() != sizes || grad.dtype() != DType::Float32))
    fail("a hook gave its gradient other data");
  return grad;
}

void HookHandle::remove() const {
  const Ref<HookList> list = list_.lock();
  const Ref<Hook> hook = hook_.lock();
  if (!list || !hook) return;
  std::erase_if(list->entries, [&](const Ref<Hook>& entry) { return entry.get() == hook.get(); });
  if (list->context().planted(Defect::HookRemoveKeeps)) list->keep(hook);
}

HookHandle register_hook(const Tensor& tensor, const Ref<Hook>& hook) {
  if (!tensor.requires_grad()) fail("a hook cannot be registered on a tensor that does not require grad");
  if (!tensor->hooks) {
    const Edge& edge = grad_fn(tensor);
    tensor->hooks = make<HookList>(tensor.context());
    if (edge.node) {
      Ref<HookList>& list = edge.node->outputs[edge.output].hooks;
      if (list) tensor->hooks = list;
      if (!list && edge.node->siblings) edge.node->siblings->lists.push_back(tensor->hooks);
      list = tensor->hooks;
    }
  }
  tensor->hooks->entries.push_back(hook);
  return {*tensor->hooks, *hook};
}

HookHandle register_hook(const Tensor& tensor, std::function<Tensor(const Tensor&)> function) {
  return register_hook(tensor, make<FunctionHook>(tensor.context(), std::move(function)));
}

void retain_grad(const Tensor& tensor) {
  if (!tensor.requires_grad()) fail("retain_grad needs a tensor that requires grad");
  const Edge& edge = grad_fn(tensor);
  if (!edge.node || tensor->retains_grad) return;
  tensor->retains_grad = true;
  edge.node->outputs[edge.output].retainer = Weak<TensorImpl>(*tensor.impl());
  if (tensor.context().planted(Defect::RetainGradStrong)) edge.node->keep(tensor.impl());
}

}  // namespace leakloop::engine
