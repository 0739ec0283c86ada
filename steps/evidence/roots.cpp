#include "steps/evidence/roots.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <set>

namespace leakloop::steps::evidence {
namespace {

using Members = std::vector<int>;

/// Of a large component, only this many vertices are tried as the start of its shortest cycle.
constexpr std::size_t kMaxStarts = 64;

/// The strongly connected components by Kosaraju's algorithm, each sorted, and owners before what they own.
std::vector<Members> components_of(const Graph& graph, bool (*is_followed)(const Edge&)) {
  const std::size_t count = graph.vertices().size();
  std::vector<Members> owners(count);
  std::vector<bool> is_seen(count);
  Members finished;
  for (int start = 0; start < static_cast<int>(count); ++start) {
    if (is_seen[start]) continue;
    is_seen[start] = true;
    for (std::vector<std::pair<int, std::size_t>> path{{start, 0}}; !path.empty();) {
      const auto [vertex, next] = path.back();
      ++path.back().second;
      if (next == graph[vertex].edges.size()) {
        finished.push_back(vertex);
        path.pop_back();
      } else if (const Edge& edge = graph[vertex].edges[next]; is_followed(edge)) {
        owners[edge.to].push_back(vertex);
        if (!is_seen[edge.to]) path.emplace_back(edge.to, 0);
        is_seen[edge.to] = true;
      }
    }
  }
  std::vector<Members> components;
  std::ranges::reverse(finished);
  for (const int start : finished) {
    if (!is_seen[start]) continue;
    is_seen[start] = false;
    Members& members = components.emplace_back(1, start);
    for (std::size_t next = 0; next < members.size(); ++next) {
      for (const int owner : owners[members[next]]) {
        if (is_seen[owner]) members.push_back(owner);
        is_seen[owner] = false;
      }
    }
    std::ranges::sort(members);
  }
  return components;
}

std::vector<Root::Hop> shortest_cycle_through(const Graph& graph, const Members& members, int start) {
  std::map<int, Root::Hop> reached_by;
  for (std::deque<int> queue{start}; !queue.empty() && !reached_by.contains(start); queue.pop_front()) {
    for (const Edge& edge : graph[queue.front()].edges) {
      if (edge.is_certain && std::ranges::binary_search(members, edge.to) &&
          reached_by.try_emplace(edge.to, Root::Hop{queue.front(), &edge}).second)
        queue.push_back(edge.to);
    }
  }
  if (!reached_by.contains(start)) return {};
  std::vector<Root::Hop> cycle{reached_by[start]};
  while (cycle.back().from != start) cycle.push_back(reached_by[cycle.back().from]);
  std::ranges::reverse(cycle);
  return cycle;
}

/// A cycle through a tensor says most. A class refers to itself in any case, so it says least.
std::vector<Root::Hop> best_cycle(const Graph& graph, const Members& members) {
  const auto rank = [&](int vertex) {
    const Vertex& each = graph[vertex];
    return each.role == kTensorRole ? 0 : (each.kind == "container" ? 3 : (each.kind == "class" ? 2 : 1));
  };
  Members starts;
  std::ranges::copy_if(members, std::back_inserter(starts),
                       [&](int vertex) { return graph[vertex].is_counted; });
  std::ranges::sort(starts, {}, [&](int vertex) { return std::pair(rank(vertex), vertex); });
  std::vector<Root::Hop> best;
  for (const int start : std::span(starts).first(std::min(starts.size(), kMaxStarts))) {
    if (!best.empty() && rank(start) > rank(best[0].from)) break;
    std::vector<Root::Hop> cycle = shortest_cycle_through(graph, members, start);
    if (best.empty() || (!cycle.empty() && cycle.size() < best.size())) best = std::move(cycle);
  }
  return best;
}

class RootFinder {
 public:
  RootFinder(const Graph& graph, const Json& blocks)
      : graph_(graph), blocks_(blocks), is_reached_(graph.vertices().size()) {}

  std::vector<Root> find() && {
    const std::vector<Members> certain =
        components_of(graph_, [](const Edge& edge) { return edge.is_certain; });
    for (const Members& members : certain) {
      if (!graph_.is_closed(members)) continue;
      if (std::vector<Root::Hop> cycle = best_cycle(graph_, members); !cycle.empty())
        accept({Ownership::Cycle, cycle[0].from, std::move(cycle)});
    }
    const std::vector<Members> possible =
        components_of(graph_, [](const Edge& edge) { return !edge.is_loose; });
    // Objects go before bare memory, which may be only a registry's note of them.
    for (const bool takes_notes : {false, true}) {
      for (const bool takes_unheld : {false, true}) {
        for (const Members& members : possible) {
          if (!is_reached_[members[0]] && is_source(members) && is_like_a_note(members[0]) == takes_notes)
            consider(members, takes_unheld);
        }
      }
    }
    doubt_rare_holders();
    return std::move(roots_);
  }

 private:
  /// A way through native memory may end in a word that only happens to point to a lost block, such as a
  /// variable that notes the last one. So it is not believed if more of the blocks from that place are lost.
  void doubt_rare_holders() {
    const auto first_block = [&](const Root& root) -> const Json& {
      return blocks_[graph_[root.vertex].blocks[0]];
    };
    std::map<int, std::int64_t> more_lost_than_held;
    for (const Root& root : roots_) {
      // The holders of the first recorded run's blocks are not looked for.
      if (root.ownership != Ownership::Cycle && first_block(root)["run"] != blocks_[0]["run"])
        more_lost_than_held[first_block(root)["site"]] +=
            root.ownership == Ownership::Lost ? root.bytes : -root.bytes;
    }
    const auto is_python = [](const Json& step) { return step.contains("object"); };
    for (Root& root : roots_) {
      if (root.ownership == Ownership::Held && more_lost_than_held[first_block(root)["site"]] > 0 &&
          !std::ranges::all_of(blocks_[root.held_block]["holder"], is_python))
        root.ownership = Ownership::Lost;
    }
  }

  bool is_source(const Members& members) {
    if (owned_.empty()) {
      owned_.resize(is_reached_.size());
      for (int vertex = 0; vertex < std::ssize(owned_); ++vertex) {
        for (const Edge& edge : graph_[vertex].edges) {
          if (!edge.is_loose) owned_[edge.to].push_back(vertex);
        }
      }
    }
    const auto is_inside = [&](int owner) { return std::ranges::binary_search(members, owner); };
    return std::ranges::all_of(members,
                               [&](int vertex) { return std::ranges::all_of(owned_[vertex], is_inside); });
  }

  bool is_like_a_note(int vertex) const {
    const Vertex& each = graph_[vertex];
    return each.kind == "raw" || each.name == "int" || each.name == "ReferenceType" || each.name == "weakref";
  }

  void consider(const Members& members, bool takes_unheld) {
    const std::vector<Edge>& edges = graph_[members[0]].edges;
    if (is_like_a_note(members[0]) && std::ranges::none_of(edges, &Edge::is_certain) &&
        std::ranges::any_of(edges, [&](const Edge& edge) { return is_reached_[edge.to]; })) {
      is_reached_[members[0]] = true;
      return;
    }
    Members entries;
    std::ranges::copy_if(members, std::back_inserter(entries),
                         [&](int vertex) { return graph_.is_owned_from_outside(vertex); });
    for (const int vertex : entries.empty() ? members : entries) {
      for (const int block : graph_[vertex].blocks) {
        if (blocks_[block].contains("holder")) return accept({Ownership::Held, vertex, {}, block});
      }
    }
    if (!takes_unheld) return;
    const bool is_counted =
        std::ranges::any_of(members, [&](int vertex) { return graph_[vertex].is_counted; });
    if (!entries.empty() || !is_counted || members.size() == 1)
      return accept({Ownership::Lost, entries.empty() ? members[0] : entries[0]});
    accept({Ownership::Cycle, members[0], best_cycle(graph_, members)});
  }

  void accept(Root root) {
    is_reached_[root.vertex] = true;
    for (Members waiting{root.vertex}; !waiting.empty();) {
      const Vertex& vertex = graph_[waiting.back()];
      waiting.pop_back();
      root.bytes += vertex.bytes;
      root.runs |= vertex.runs;
      root.keeps_tensor |= vertex.role == kTensorRole;
      for (const Edge& edge : vertex.edges) {
        if (!is_reached_[edge.to]) waiting.push_back(edge.to);
        is_reached_[edge.to] = true;
      }
    }
    roots_.push_back(std::move(root));
  }

  const Graph& graph_;
  const Json& blocks_;
  std::vector<bool> is_reached_;
  std::vector<Members> owned_;  ///< for each vertex, those that may own it
  std::vector<Root> roots_;
};

}  // namespace

std::vector<Root> find_roots(const Graph& graph, const Json& blocks) {
  return RootFinder(graph, blocks).find();
}

}  // namespace leakloop::steps::evidence
