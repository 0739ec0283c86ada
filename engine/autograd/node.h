#pragma once

#include <vector>

#include "engine/autograd/hooks.h"
#include "engine/autograd/saved.h"

namespace leakloop::engine {

/// One step of the backward graph.
///
/// Note [What a node owns]
/// The nodes of its inputs, what it saved, and the hooks on its outputs. It never owns an output, which owns
/// it: a tensor that retains its gradient is known only weakly.
class Node : public Object {
 public:
  struct Input {
    Edge edge;  ///< without a node if this input needs no gradient
    Dims sizes;
  };
  struct Output {
    Dims sizes;
    Ref<HookList> hooks;
    Weak<TensorImpl> retainer;
  };

  explicit Node(Context& context);

  std::string_view kind() const override { return "node"; }
  virtual std::string_view name() const = 0;

  /// From the gradients of the outputs, those of the inputs marked in `needed`. An undefined tensor is zero.
  /// A result may have a shape that the input broadcasts to.
  virtual Tensors backward(Tensors grads, const std::vector<bool>& needed) = 0;
  /// Frees what was saved; the node itself lives on.
  virtual void release();
  /// The hooks that see the gradient of an output.
  virtual Ref<HookList> hooks(std::size_t output) const { return outputs[output].hooks; }
  /// Of the nodes that are ready, the highest runs first: the one made last.
  virtual std::uint64_t priority() const { return serial(); }

  std::int64_t number() const { return counted_.number(); }

  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Ref<Saved>> saved;  ///< entries may be null
  bool released = false;
  Ref<SiblingHooks> siblings;

 protected:
  void visit(const RefVisitor& visitor) override;
  /// The saved tensors, undefined where an entry is null. Throws after `release`.
  Tensors unpack();

 private:
  Counted counted_;
};

}  // namespace leakloop::engine
