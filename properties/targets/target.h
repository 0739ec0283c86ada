#pragma once

#include "properties/loop/budget.h"
#include "properties/loop/program.h"
#include "properties/targets/trace.h"

namespace leakloop {

/// How to run a loop.
struct Plan {
  // Moments besides the index of a sample.
  static constexpr std::size_t kEnd = std::numeric_limits<std::size_t>::max() - 1;
  static constexpr std::size_t kTeardown = kEnd + 1;

  int iterations = 0;
  loop::Budget budget;
  std::optional<std::size_t> draw_heap_at;
  bool audit_allocator = false;
  bool audit_gradients = false;
  /// Records what the allocator does, and its state at the end, instead of auditing it.
  bool record_memory = false;
  /// In a process in which no loop has run, for a target on which one could affect the next.
  bool fresh = false;
  /// Lets such a target leave out the figures of earlier iterations.
  int measured_from = 0;
  /// Of the device, in bytes.
  std::optional<std::int64_t> memory;
  /// Allocations [first, second) fail. The iteration that meets one is given up; the next runs unhindered.
  std::optional<std::pair<std::int64_t, std::int64_t>> failing_allocations;
};

struct Release {
  std::string version, python, system;
};

/// An implementation of autograd under test.
class Target {
 public:
  virtual ~Target() = default;
  virtual std::string name() const = 0;
  /// Not null for PyTorch, which has ownership rules of its own and is seen only from outside.
  virtual const Release* release() const { return nullptr; }
  /// Whether it can be held to the model statement by statement.
  bool is_transparent() const { return release() == nullptr; }
  virtual Trace run(const loop::Program& program, const Plan& plan) = 0;
};

}  // namespace leakloop
