#pragma once

// Finds what keeps the survivors alive: the parts of their graph that no other survivor owns.

#include "properties/trace/evidence.h"
#include "steps/evidence/graph.h"

namespace leakloop::steps::evidence {

struct Root {
  /// One link of a cycle.
  struct Hop {
    int from = 0;
    const Edge* edge = nullptr;
  };

  Ownership ownership = Ownership::Lost;
  int vertex = 0;
  std::vector<Hop> cycle;  ///< the shortest; it is empty if none could be proved
  int held_block = -1;     ///< the block that has the holder's path
  // These describe all that it keeps alive.
  std::int64_t bytes = 0;
  std::uint32_t runs = 0;
  bool keeps_tensor = false;
};

/// Each survivor is put down to one root. Cycles come first, then what is held, then what is lost.
std::vector<Root> find_roots(const Graph& graph, const Json& blocks);

}  // namespace leakloop::steps::evidence
