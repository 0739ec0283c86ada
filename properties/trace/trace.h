#pragma once

#include <optional>
#include <string>
#include <vector>

#include "properties/loop/machine.h"
#include "properties/loop/syntax.h"
#include "properties/trace/waste.h"

namespace leakloop {

using loop::Figures;

/// The figures after one statement, or at the end of an iteration.
struct Sample {
  loop::Stamp stamp;
  Figures live;
  bool ran_backward = false;
  std::int64_t recorded_without_grad = 0;
  std::int64_t recorded = 0;  ///< nodes and saved tensors ever made
};

struct Raised {
  int line = 0;
  int iteration = 0;  ///< -1 in the set-up
  std::string type;
  std::string message;
};

/// The allocator's segments and its own account of them, at one moment.
struct AllocatorState {
  enum class Occasion : std::uint8_t { Routine, BeforeReserving, AfterEmptyCache, OutOfMemory };
  struct Block {
    std::int64_t offset, size, requested;
  };
  struct Segment {
    std::int64_t size;
    bool small;
    std::vector<Block> blocks;
    std::int64_t address = 0;
  };

  Occasion occasion = Occasion::Routine;
  std::int64_t request = 0;  ///< BeforeReserving
  std::size_t sample = 0;
  std::vector<Segment> segments;
  std::int64_t requested = 0, allocated = 0, reserved = 0, blocks = 0;
  std::optional<std::int64_t> taken;  ///< from the device, by a count of its own
};

struct MemoryEvent {
  enum class Kind : std::uint8_t { Allocate, Free, Reserve, Release };
  Kind kind = Kind::Allocate;
  int line = 0;
  std::int64_t address = 0;
  std::int64_t bytes = 0;
};

/// How a backward pass's result changes along one direction of one input of an op.
struct Slope {
  Op op = Op::Clone;
  std::size_t sample = 0;
  double computed = 0;     ///< by the target's derivative
  double differenced = 0;  ///< by running the op again
  double uncertainty = 0;  ///< of that: from rounding, and from the op's curvature within the step
};

struct Blame {
  std::string cause;  ///< free of names, sizes and addresses: "saved -> own node"
  std::optional<std::string> holder;
  std::vector<std::string> chain;
  bool is_unlawful = false;  ///< a link that no rule allows, or a lost reference
};

/// All that is known of one run. Invariants read nothing else.
struct Trace {
  /// One for every statement until there are many, and one for the end of every iteration.
  std::vector<Sample> samples;
  std::vector<loop::Usage> iterations;
  loop::Usage after_set_up;
  loop::Usage last;
  int peak_line = 0;

  std::optional<Raised> error;
  std::optional<loop::Position> refusal;  ///< set if `error` is a step outside the loop language
  std::optional<std::string> exhausted;   ///< why the budget or the memory ran out
  bool out_of_memory = false;
  int stopped_in = 0;                ///< the iteration that ran last
  std::optional<std::string> crash;  ///< a broken internal assumption
  bool hung = false;                 ///< whether that crash is a run that never ended

  Figures teardown;  ///< what is left with all variables dropped
  std::vector<AllocatorState> allocator;
  /// A bit for each kind of situation in which the run allocated. Campaigns fail the rare ones first.
  std::uint32_t allocation_situations = 0;
  std::vector<Slope> slopes;
  std::vector<MemoryEvent> memory_events;
  std::optional<loop::HeapGraph> heap;  ///< if the plan asks for it
  /// Instead of the heap, from PyTorch: who holds what has piled up, and what is left after a collection.
  std::optional<Blame> blame;
  Figures collected;
  std::vector<std::string> carried;   ///< with the heap: the variables that pass a value between iterations
  std::vector<Blame> further_blames;  ///< where several causes hold what has piled up
  std::optional<std::pair<std::size_t, Waste>> waste;  ///< the first that an audit has seen, after its sample
};

}  // namespace leakloop
