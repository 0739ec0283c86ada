#include "properties/loop/heap_paths.h"

#include <algorithm>
#include <map>
#include <utility>

namespace leakloop {
namespace {

/// Empty for the links that are mere plumbing.
std::string word_hop(const loop::HeapGraph& graph, const Hop& hop) {
  const loop::Vertex& holder = graph[hop.holder];
  const loop::Vertex& target = graph[hop.link->target];
  const std::string& role = hop.link->role;
  if (hop.holder == 0) return role;
  if (holder.kind == "cell" || (holder.kind == "function" && role != "closure")) return "captured " + role;
  if (holder.kind == "ctx" || holder.kind == "layer") return "." + role;
  if (role == "entry") return std::string(holder.kind) + " entry";
  if (role == "grad_fn" || role == "next" || role == "update" || role == "saved") return target.label;
  if (role == "grad") return ".grad";
  for (const std::string_view plumbing :
       {"storage", "hooks", "callback", "function", "closure", "derivative", "packed", "tensor"}) {
    if (role == plumbing) return "";
  }
  return role == "value" ? "packed value" : role;
}

}  // namespace

void Search::spread(std::span<const Hop> starts) {
  std::vector<std::uint32_t> queue;
  const auto arrive = [&](const Hop& hop, bool is_start) {
    const std::uint32_t target = hop.link->target;
    if (reached(target)) return;
    arrivals_[target] = hop;
    is_start_[target] = is_start;
    queue.push_back(target);
  };
  for (const Hop& hop : starts) arrive(hop, true);
  for (std::size_t next = 0; next < queue.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
    for (const loop::Link& link : graph_[queue[next]].links) arrive({queue[next], &link}, false);
  }
}

void Search::spread_from(std::uint32_t vertex) {
  Path starts;
  for (const loop::Link& link : graph_[vertex].links) starts.push_back({vertex, &link});
  spread(starts);
}

Path Search::path_to(std::uint32_t vertex) const {
  Path path{arrivals_[vertex]};
  while (!is_start_[path.back().link->target]) path.push_back(arrivals_[path.back().holder]);
  std::ranges::reverse(path);
  return path;
}

Path cycle_above(const loop::HeapGraph& graph, std::uint32_t vertex) {
  constexpr std::uint32_t kNone = ~0U;
  std::vector<std::uint32_t> holders(graph.size(), kNone);
  for (std::uint32_t i = 0; i < graph.size(); ++i) {
    for (const loop::Link& link : graph[i].links) holders[link.target] = i;
  }
  for (std::vector<bool> seen(graph.size()); vertex != kNone && !seen[vertex]; vertex = holders[vertex])
    seen[vertex] = true;
  if (vertex == kNone) return {};
  Search search(graph);
  search.spread_from(vertex);
  return search.path_to(vertex);
}

std::vector<std::string> word_path(const loop::HeapGraph& graph, const Path& path) {
  struct Station {
    std::size_t index;
    int iteration;
    bool repeats = false;
  };
  std::vector<std::string> words;
  std::map<std::pair<std::string, int>, Station> stations;  // by word and line
  for (const Hop& hop : path) {
    std::string word = word_hop(graph, hop);
    if (word.empty()) continue;
    const loop::Stamp& born = graph[hop.link->target].born;
    const auto [entry, is_new] =
        stations.try_emplace({word, born.line}, Station{words.size(), born.iteration});
    Station& station = entry->second;
    if (is_new) {
      words.push_back(std::move(word));
    } else if (station.iteration != born.iteration && !std::exchange(station.repeats, true)) {
      words[station.index] += " (more each iteration)";
    }
  }
  return words;
}

std::vector<std::string> word_cycle(const loop::HeapGraph& graph, const Path& cycle) {
  std::vector<std::string> words = word_path(graph, cycle);
  if (!words.empty()) words.push_back("back to " + words.front());
  return words;
}

}  // namespace leakloop
