#include "properties/explain/ownership.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "engine/core/object.h"
#include "properties/loop/heap_paths.h"
#include "properties/trace/cause.h"

namespace leakloop {
namespace {

using loop::HeapGraph;
using loop::Link;
using loop::Vertex;

/// PyTorch's ownership table. The interpreter's own objects may hold anything.
bool is_lawful(std::string_view kind, std::string_view role) {
  const auto among = [role](std::initializer_list<std::string_view> roles) {
    return std::ranges::count(roles, role) > 0;
  };
  if (kind == "tensor") return among({"storage", "grad_fn", "grad", "hooks", "base"});
  if (kind == "node") return among({"next", "saved", "hooks", "leaf", "update", "derivative"});
  if (kind == "saved") return among({"storage", "grad_fn", "packed"});
  if (kind == "hooks") return role == "hook";
  if (kind == "checkpoint") return among({"recomputation", "saved"});
  return kind != "context" && kind != "storage";
}

/// The kind of a vertex, with views told from other tensors, and saved outputs from saved inputs.
std::string noun_of(const Vertex& vertex) {
  if (vertex.kind == "saved") return vertex.is_saved_output ? "saved output" : "saved input";
  return std::ranges::count(vertex.links, "base", &Link::role) > 0 ? "view" : std::string(vertex.kind);
}

/// Walks two heaps in step from their variables, and marks what the first has in common with the second.
class Comparison {
 public:
  Comparison(const HeapGraph& heap, const HeapGraph* reference)
      : heap_(heap), shared_(heap.size()), search_(heap) {
    if (reference != nullptr) match(*reference);
    search_.spread_from(0);
    find_excess();
  }

  /// A link that no rule allows, and that holds something the reference does not have.
  std::optional<Blame> unlawful_link() const {
    Path found;
    for (std::uint32_t i = 0; i < heap_.size(); ++i) {
      for (const Link& link : heap_[i].links) {
        if (holds_excess_[link.target] && !is_lawful(heap_[i].kind, link.role)) found.push_back({i, &link});
      }
    }
    std::optional<Blame> blame = first_of(found);
    if (blame) blame->is_unlawful = true;
    return blame;
  }

  /// A link that is lawful as such, but that the reference does not have at this place.
  std::optional<Blame> surplus_link() const {
    Path found;
    std::ranges::copy_if(surplus_, std::back_inserter(found),
                         [&](const Hop& hop) { return holds_excess_[hop.link->target]; });
    return first_of(found);
  }

  std::optional<Blame> lost_object() const {
    std::vector<bool> held(heap_.size());
    for (const Vertex& vertex : heap_.vertices) {
      for (const Link& link : vertex.links) held[link.target] = true;
    }
    for (std::uint32_t i = 1; i < heap_.size(); ++i) {
      const std::string kind(heap_[i].kind);
      if (!held[i] && heap_[i].is_counted())
        return Blame{"lost " + kind, {}, {"a lost reference", kind}, true};
    }
    return std::nullopt;
  }

  Blame cycle() const {
    for (std::uint32_t i = 1; i < heap_.size(); ++i) {
      if (heap_[i].is_counted() && !search_.reached(i))
        return {stored_text(Cause::SurplusCycle), {}, word_cycle(heap_, cycle_above(heap_, i))};
    }
    return {stored_text(Cause::OtherSizes), {}, {}};
  }

 private:
  void match(const HeapGraph& reference) {
    std::vector<std::pair<std::uint32_t, std::uint32_t>> pairs{{0, 0}};
    // Nodes are matched by number too, since no variable leads to those in cycles and temporaries.
    std::unordered_map<std::int64_t, std::uint32_t> nodes;
    for (std::uint32_t i = 0; i < reference.size(); ++i) nodes.emplace(reference[i].number, i);
    for (std::uint32_t i = 0; i < heap_.size(); ++i) {
      const auto twin = heap_[i].number == 0 ? nodes.end() : nodes.find(heap_[i].number);
      shared_[i] = i == 0 || (twin != nodes.end() && reference[twin->second].label == heap_[i].label);
      if (i > 0 && shared_[i]) pairs.emplace_back(i, twin->second);
    }
    for (std::size_t next = 0; next < pairs.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
      const auto [mine, theirs] = pairs[next];
      std::unordered_map<std::string_view, std::vector<std::uint32_t>>
          counterparts;  // by role, the first last
      const std::vector<Link>& links = reference[theirs].links;
      for (std::size_t i = links.size(); i-- > 0;) counterparts[links[i].role].push_back(links[i].target);
      for (const Link& link : heap_[mine].links) {
        std::vector<std::uint32_t>& left = counterparts[link.role];
        if (left.empty() || reference[left.back()].kind != heap_[link.target].kind) {
          surplus_.push_back({mine, &link});
        } else if (!shared_[link.target]) {
          shared_[link.target] = true;
          pairs.emplace_back(link.target, left.back());
        }
        if (!left.empty()) left.pop_back();
      }
    }
  }

  /// Marks the unshared vertices that show in the figures, or lead to one that does.
  void find_excess() {
    std::vector<std::vector<std::uint32_t>> holders(heap_.size());
    std::vector<std::uint32_t> pending;
    for (std::uint32_t i = 0; i < heap_.size(); ++i) {
      for (const Link& link : heap_[i].links) holders[link.target].push_back(i);
      if (heap_[i].is_counted()) pending.push_back(i);
    }
    holds_excess_.resize(heap_.size());
    while (!pending.empty()) {
      const std::uint32_t vertex = pending.back();
      pending.pop_back();
      if (shared_[vertex] || holds_excess_[vertex]) continue;
      holds_excess_[vertex] = true;
      pending.insert(pending.end(), holders[vertex].begin(), holders[vertex].end());
    }
  }

  std::string cause_of(const Hop& hop) const {
    const std::string_view kind = heap_[hop.holder].kind;
    const std::string held(heap_[hop.link->target].kind);
    // A link without a name is known only by what it joins.
    if (hop.link->role == engine::kUnnamedRole) {
      return hop.link->target == hop.holder ? held + " -> itself"
                                            : noun_of(heap_[hop.holder]) + " -> stray " + held;
    }
    if (!is_lawful(kind, hop.link->role)) return std::string(kind) + " -> " + hop.link->role;
    // A graph that should not be there shows at whichever of its edges the comparison meets first.
    return held == "node" ? stored_text(Cause::SurplusGraph) : std::string(kind) + " -> " + held;
  }

  /// By cause rather than by position, so that the choice survives shrinking.
  std::optional<Blame> first_of(const Path& hops) const {
    if (hops.empty()) return std::nullopt;
    const Hop& hop = *std::ranges::min_element(hops, {}, [&](const Hop& each) { return cause_of(each); });
    Blame blame{cause_of(hop)};
    Search onward(heap_);
    onward.spread({&hop, 1});
    if (hop.holder == 0 || search_.reached(hop.holder)) {
      Path path = hop.holder == 0 ? Path() : search_.path_to(hop.holder);
      path.push_back(hop);
      blame.holder = path.front().link->role;
      blame.chain = word_path(heap_, path);
    } else if (onward.reached(hop.holder)) {
      blame.chain = word_cycle(heap_, onward.path_to(hop.holder));
    } else {
      const Vertex& holder = heap_[hop.holder];
      blame.chain = {holder.label.empty() ? std::string(holder.kind) : holder.label, hop.link->role};
    }
    return blame;
  }

  const HeapGraph& heap_;
  std::vector<bool> shared_;
  std::vector<bool> holds_excess_;
  Path surplus_;
  Search search_;
};

}  // namespace

Blame blame_excess(const HeapGraph& heap, const HeapGraph& reference) {
  const Comparison comparison(heap, &reference);
  for (const auto suspect : {&Comparison::unlawful_link, &Comparison::surplus_link}) {
    if (std::optional<Blame> blame = (comparison.*suspect)()) return *blame;
  }
  if (std::optional<Blame> blame = comparison.lost_object()) return *blame;
  return comparison.cycle();
}

std::optional<Blame> blame_unlawful(const HeapGraph& heap) {
  const Comparison comparison(heap, nullptr);
  std::optional<Blame> blame = comparison.unlawful_link();
  return blame ? blame : comparison.lost_object();
}

}  // namespace leakloop
