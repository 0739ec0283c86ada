#pragma once

// The fuzzer's view of the engine's heap. Code coverage says that a view was made and that a hook ran, but
// not that both happened to one tensor, and that is where ownership bugs live. So each time the loop uses a
// tensor or a backward pass reaches a node, the probe lists what is unusual about that object. A feature is
// the use together with any three of those traits. Whole lists would be too many for a campaign ever to get
// through.

#include <unordered_set>

#include "engine/autograd/node.h"
#include "properties/loop/interpreter.h"
#include "properties/trace/plan.h"
#include "properties/trace/trace.h"

namespace leakloop {

class OwnershipProbe {
 public:
  /// What the loop does to a tensor.
  enum class Use : std::uint8_t {
    Operand,
    Overwrite,
    Split,
    Detach,
    DetachInPlace,
    SetData,
    SetGrad,
    RetainGrad,
    RegisterHook,
    RemoveHook,
    CheckpointInput,
    FunctionInput,
    FunctionOutput,
    FunctionDirty,
    FunctionSaved,
    Differentiate,
    Reach,  ///< A backward pass reaches a node.
  };
  /// A bit for each thing that is unusual about an object, or about what is in force around it.
  using Traits = std::uint32_t;
  struct Situation {
    Use use = Use::Operand;
    Traits traits = 0;
    int site = 0;
    std::int64_t saved_before = 0;  ///< how many tensors had been saved when the use began
  };

  OwnershipProbe(engine::Context& context, std::vector<OwnershipFeature>& features)
      : context_(context), features_(features) {}

  /// The interpreter says where the loop is.
  void follow(const loop::Interpreter& interpreter) { interpreter_ = &interpreter; }
  /// Later iterations mostly repeat the first two, and are not looked at.
  bool is_looking() const { return interpreter_->heap().now.iteration < 2; }
  /// `call` has what a custom Function has done, if it is the one that uses the tensor.
  Situation note(Use use, const engine::Tensor& tensor, const loop::Forwarded* call = nullptr);
  /// Notes the nodes that a backward pass is about to reach.
  void note_pass(const engine::Tensors& roots, bool retain_graph, bool create_graph);
  /// Notes how a use has ended, if it has saved several tensors or raised.
  void note_outcome(Situation situation, bool has_raised);
  void note_allocator(const AllocatorState& state, bool is_limited);

 private:
  Traits surroundings() const;
  void note_running_node(Use use, Traits traits);
  int site_of(const engine::Node& node) const;
  void add(Situation situation, bool is_of_node = false);

  engine::Context& context_;
  const loop::Interpreter* interpreter_ = nullptr;
  std::vector<OwnershipFeature>& features_;
  std::vector<std::uint64_t> noted_;  ///< the situations so far, because most come again and again
  /// For each use, how many nodes had been made before it, and its site.
  std::vector<std::pair<std::int64_t, int>> uses_;
  std::unordered_set<std::uint64_t> reached_;  ///< the serials of the nodes that a pass has reached
};

}  // namespace leakloop
