#pragma once

#include "engine/autograd/saved.h"

namespace leakloop::engine {

/// A stretch of forward code that can be run again.
class Recomputation : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "recomputation"; }
  virtual void run(Tensors inputs) = 0;
};

/// The exception that ends a recomputation once it has given all that the first run saved.
struct EarlyStop {
  const void* collector;
};

/// Non-reentrant checkpointing. Ops that run under the returned hooks save nothing but their place in line;
/// the first to need its tensor in a backward pass runs `recomputation` on `inputs` for all of them.
Ref<SavedTensorHooks> checkpoint_hooks(Context& context, Ref<Recomputation> recomputation,
                                       std::span<const Tensor> inputs);

/// Puts saved-tensor hooks in force for the length of a scope.
class SavedTensorHooksScope {
 public:
  explicit SavedTensorHooksScope(const Ref<SavedTensorHooks>& hooks) : context_(hooks->context()) {
    context_.autograd().saved_tensor_hooks.push_back(hooks);
  }
  SavedTensorHooksScope(const SavedTensorHooksScope&) = delete;
  SavedTensorHooksScope& operator=(const SavedTensorHooksScope&) = delete;
  ~SavedTensorHooksScope() { context_.autograd().saved_tensor_hooks.pop_back(); }

 private:
  Context& context_;
};

}  // namespace leakloop::engine
