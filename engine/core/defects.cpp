#include "engine/core/defects.h"

#include <array>
#include <stdexcept>
#include <string>

namespace leakloop::engine {

std::span<const DefectInfo> defect_catalogue() {
  using enum Defect;
  static constexpr auto kCatalogue = std::to_array<DefectInfo>({
      {SavedOutputCycle, "saved-output-cycle", "a node saves its output with the link back to itself"},
      {BackwardKeepsSaved, "backward-keeps-saved", "backward does not release saved tensors"},
      {NoGradRecords, "no-grad-records", "matrix products record a node under no_grad"},
      {DetachKeepsGraph, "detach-keeps-graph", "a detached tensor still owns its source"},
      {AccumulatorCycle, "accumulator-cycle", "a leaf holds its accumulator strongly"},
      {SavedInputObject, "saved-input-object",
       "a node saves the tensor object, so an in-place op closes a cycle"},
      {FunctionReuse, "function-reuse", "a Function applied twice in a step loses the tensors first saved"},
      {ImplicitCreateGraph, "implicit-create-graph", "an explicit gradient switches create_graph on"},
      {SiblingCycle, "sibling-cycle", "the outputs of a multi-output op hold each other"},
      {LeafViewInPlace, "leaf-view-inplace",
       "an in-place op on a view of a leaf is allowed, and closes a cycle"},
      {ViewInPlaceOutput, "view-inplace-output", "an in-place op on a view saves its result strongly"},
      {IdentityOpSelf, "identity-op-self", "an op that returns its own input makes it its own ancestor"},
      {RetainGradStrong, "retain-grad-strong", "the retain_grad hook owns its tensor"},
      {HookRemoveKeeps, "hook-remove-keeps", "a removed hook keeps what it captured"},
      {BackwardErrorQueue, "backward-error-queue",
       "a backward pass that throws strands its pending gradients"},
      {CheckpointUnused, "checkpoint-unused", "recomputed tensors that backward never asks for stay stored"},
      {RegistryKeepsNodes, "registry-keeps-nodes", "a registry forgets a node only when backward runs it"},
      {DoubleBackwardBuffer, "double-backward-buffer", "the second derivative of convolution loses a buffer"},
      {OomUnwind, "oom-unwind", "a failed allocation in the middle of an op loses the earlier ones"},
      {CacheNeverReused, "cache-never-reused", "freed blocks are never found again for 1 to 10 MiB"},
      {NoCoalesce, "no-coalesce", "free neighbours are not merged"},
      {SavedFreedEarly, "saved-freed-early", "a retained graph releases a tensor it still needs"},
      {DirtyViewSaved, "dirty-view-saved",
       "a Function that saves a dirty view beside another tensor owns that view"},
      {CheckpointStopCleanup, "checkpoint-stop-cleanup",
       "a checkpoint's early stop in a Function with two outputs skips its clean-up"},
      {PackErrorSecond, "pack-error-second",
       "a pack hook that raises on a node's second tensor loses the first, a view"},
      {InnerGradLink, "inner-grad-link",
       "create_graph inside a Function's backward links to its node, if its output is packed"},
      {RetainedViewHistory, "retained-view-history",
       "a view with retain_grad keeps its old history once its base has changed twice"},
      {NestedCheckpointTwice, "nested-checkpoint-twice",
       "a second backward through a nested checkpoint keeps what it did not use"},
      {HookRemovesItself, "hook-removes-itself",
       "a hook that removes itself strands an intermediate's gradient graph for the next"},
      {RetryRemainder, "retry-remainder",
       "the remainder of a block over 1.5 MiB, split after an out-of-memory retry, is never merged"},
      {SavedViewOfOutput, "saved-view-of-output",
       "a Function that returns a tensor and saves a view of it owns that view"},
      {FunctionErrorZeros, "function-error-zeros",
       "a Function's backward that raises loses the zeros made for an unused output"},
      {HooksInsideCheckpoint, "hooks-inside-checkpoint",
       "an output that is packed by hooks inside a checkpoint is owned by its node"},
      {FunctionHookGraph, "function-hook-graph",
       "a hook on a Function's output keeps a gradient that has a graph"},
      {DataUnderView, "data-under-view",
       "an in-place op on a view closes a cycle once the view and its base have different data"},
      {PieceAssigned, "piece-assigned",
       "assigning the data of a piece of a recorded split loses its storage"},
      {OutputAsGradient, "output-as-gradient",
       "create_graph with an output as its own gradient makes its node own it"},
      {RetainedHookInPlace, "retained-hook-in-place",
       "an in-place op leaves a tensor with retain_grad and a hook owned by its old node"},
      {MulSavesBoth, "mul-saves-both", "a product saves both factors, whichever of them require grad"},
      {SavedInWorkspace, "saved-in-workspace", "softmax saves its result as a view of a large workspace"},
      {InputKeptOnNode, "input-kept-on-node", "the node of sin keeps its input's storage after backward"},
  });
  return kCatalogue;
}

Defect defect_named(std::string_view name) {
#ifndef LEAKLOOP_PLANT_DEFECTS
  throw std::invalid_argument("this build of the engine has no planted defects");
#endif
  for (const DefectInfo& info : defect_catalogue()) {
    if (info.name == name) return info.defect;
  }
  throw std::invalid_argument("unknown defect '" + std::string(name) + "'; `leakloop defects` lists them");
}

}  // namespace leakloop::engine
