#pragma once

// Finding and wording paths through a heap graph.

#include <optional>
#include <span>

#include "properties/loop/heap_graph.h"

namespace leakloop {

/// One link of a path, with the vertex that holds it.
struct Hop {
  std::uint32_t holder = 0;
  const loop::Link* link = nullptr;
};
using Path = std::vector<Hop>;

/// Breadth-first search that remembers how it came to each vertex.
class Search {
 public:
  explicit Search(const loop::HeapGraph& graph) : graph_(graph), arrivals_(graph.size()) {}

  /// Spreads from these links over everything not yet reached.
  void spread(std::span<const Hop> starts);
  void spread_from(std::uint32_t vertex);
  bool reached(std::uint32_t vertex) const { return arrivals_[vertex].link != nullptr; }
  /// From the start to a vertex that was reached.
  Path path_to(std::uint32_t vertex) const;

 private:
  const loop::HeapGraph& graph_;
  std::vector<Hop> arrivals_;
  std::vector<bool> is_start_ = std::vector<bool>(graph_.size());
};

/// The shortest cycle through some vertex that holds `vertex` up. Empty if no cycle does.
Path cycle_above(const loop::HeapGraph& graph, std::uint32_t vertex);

/// A path as people would name its stations, with those that repeat folded into one.
std::vector<std::string> word_path(const loop::HeapGraph& graph, const Path& path);
/// The same for a cycle, which ends where it began.
std::vector<std::string> word_cycle(const loop::HeapGraph& graph, const Path& cycle);

}  // namespace leakloop
