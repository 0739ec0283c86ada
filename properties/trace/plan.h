#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "properties/loop/budget.h"
#include "properties/loop/machine.h"

namespace leakloop {

/// One situation of ownership that a run has met. The fuzzer keeps a loop that meets a new one.
struct OwnershipFeature {
  std::uint64_t hash = 0;
  /// The site of the expression that brought it about, or that made the node it concerns. It is zero if there
  /// is none.
  int site = 0;
};

/// Whose rules say what a node owns.
enum class Rules : std::uint8_t {
  Engine,   ///< It keeps a snapshot of an input that it saves, and no values that backward does not read.
  PyTorch,  ///< It keeps the tensor object, and so whatever that comes to own; and a split's pieces share
            ///< their hooks.
};

/// How to run a loop.
struct Plan {
  // A moment of a run is the index of a sample, or one of these two.
  static constexpr std::size_t kEnd = std::numeric_limits<std::size_t>::max() - 1;
  static constexpr std::size_t kTeardown = kEnd + 1;

  int iterations = 0;
  loop::Budget budget;
  std::optional<std::size_t> draw_heap_at;
  bool audit_allocator = false;
  bool audit_gradients = false;
  /// Records what the allocator does, and its state at the end, instead of auditing it.
  bool record_memory = false;
  /// Asks for a process in which no loop has run. It matters only where one loop can affect the next.
  bool fresh = false;
  /// Lets such a target leave out the figures of earlier iterations.
  int measured_from = 0;
  /// How many bytes the device is taken to have.
  std::optional<std::int64_t> memory;
  /// Allocations [first, second) fail. The iteration that meets one is given up; the next runs unhindered.
  std::optional<std::pair<std::int64_t, std::int64_t>> failing_allocations;
  /// If set, a target that can look into its own heap adds the features of the run.
  std::vector<OwnershipFeature>* ownership_features = nullptr;
  /// These two are for the model and the engine. Only `meta` imitates other hardware.
  Rules rules = Rules::Engine;
  loop::Hardware hardware = loop::Hardware::Cpu;
  bool audit_waste = false;
};

}  // namespace leakloop
