#include "properties/explain/growth.h"

#include <map>
#include <set>

#include "properties/loop/heap_paths.h"

namespace leakloop {
namespace {

using loop::HeapGraph;
using loop::Vertex;
using Vertices = std::vector<std::uint32_t>;

/// What one early cycle made and the end of the run still has: it has outlasted every bounded holder.
Vertices survivors(const HeapGraph& heap, const model::Course& course) {
  Vertices found;
  for (std::uint32_t i = 0; i < heap.size(); ++i) {
    const int age = heap[i].born.iteration - course.settled;
    if (heap[i].is_counted() && heap[i].kind != "saved" && age >= 0 && age < course.cycle) found.push_back(i);
  }
  return found;
}

/// Where nothing survives, something is rebuilt ever larger: all that comes from the line that gained most.
Vertices rebuilt(const HeapGraph& heap, const HeapGraph& earlier) {
  std::map<int, std::int64_t> gain;
  for (const HeapGraph* graph : {&heap, &earlier}) {
    for (const Vertex& vertex : graph->vertices) {
      const std::int64_t weight = vertex.kind == "storage" ? vertex.bytes : 1;
      if (vertex.is_counted()) gain[vertex.born.line] += graph == &heap ? weight : -weight;
    }
  }
  const auto most = std::ranges::max_element(gain, {}, [](const auto& entry) { return entry.second; });
  Vertices found;
  for (std::uint32_t i = 0; i < heap.size(); ++i) {
    if (heap[i].is_counted() && heap[i].kind != "saved" && heap[i].born.line == most->first)
      found.push_back(i);
  }
  return found;
}

std::int64_t weight_of(const Vertex& vertex) { return vertex.kind == "storage" ? vertex.bytes : 0; }

std::vector<Kept> list_kept(const HeapGraph& heap, const Vertices& grown) {
  std::map<std::uint32_t, Kept> by_storage;
  for (const std::uint32_t i : grown) {
    if (heap[i].kind == "storage") by_storage[i] = {"", heap[i].bytes, heap[i].born.line};
  }
  // Name each storage after the holder that shows most of it.
  for (const Vertex& holder : heap.vertices) {
    for (const loop::Link& link : holder.links) {
      const Vertex& value = heap[link.target];
      if (value.links.empty() || link.role == "tensor") continue;
      const Vertex& owner = value.links[0].role == "tensor" ? heap[value.links[0].target] : value;
      if (owner.links.empty() || owner.links[0].role != "storage") continue;
      const auto kept = by_storage.find(owner.links[0].target);
      if (kept == by_storage.end() || (!kept->second.what.empty() && value.bytes <= kept->second.shown_bytes))
        continue;
      kept->second.what =
          value.kind == "saved" && holder.kind == "node" ? value.label + " of " + holder.label : value.label;
      kept->second.shown_bytes = value.bytes;
    }
  }
  std::vector<Kept> all;
  for (auto& [storage, kept] : by_storage) all.push_back(std::move(kept));
  std::ranges::sort(all, {}, [](const Kept& kept) { return std::tuple(-kept.bytes, kept.line, kept.what); });
  return all;
}

/// Links that follow from an op, as opposed to those that the loop makes on purpose.
bool is_structural(const Hop& hop) {
  const std::set<std::string_view> roles{"grad_fn",    "next",  "leaf",     "saved",    "base",
                                         "update",     "hooks", "callback", "function", "closure",
                                         "derivative", "ctx",   "class",    "tensor"};
  return roles.contains(hop.link->role);
}

/// Finds a saved tensor on the path that has got its next link, or whose base has, since it was saved.
int changing_line(const HeapGraph& heap, const Path& path, bool is_cycle) {
  for (std::size_t i = 0; i < path.size(); ++i) {
    if (heap[path[i].holder].kind != "saved" || path[i].link->role != "tensor") continue;
    const std::size_t after = path[(i + 1) % path.size()].link->role == "base" ? i + 2 : i + 1;
    if (after >= path.size() && !is_cycle) continue;
    const loop::Link& link = *path[after % path.size()].link;
    // Older vertices come first.
    if (link.role == "grad" || (link.role != "storage" && link.target > path[i].holder))
      return link.made.line;
  }
  return 0;
}

Cause cause_of_cycle(const HeapGraph& heap, const Hop& closing) {
  const std::string_view kind = heap[closing.holder].kind;
  if (closing.link->role == "grad") return Cause::CycleThroughGrad;
  if (kind == "ctx") return Cause::CycleThroughContext;
  if (kind == "list") return Cause::CycleThroughList;
  if (kind == "packed" || kind == "saved" || kind == "checkpoint") return Cause::CycleThroughPacked;
  return is_structural(closing) ? Cause::CycleClosedInPlace : Cause::CycleThroughHook;
}

Cause cause_of_chain(const HeapGraph& heap, const Vertices& grown) {
  // The spine is every node that leads back to an earlier iteration's. Older vertices come first.
  const auto is_op = [&](std::uint32_t i) { return heap[i].kind == "node" && heap[i].label != "Accumulate"; };
  std::vector<bool> in_spine(heap.size());
  for (std::uint32_t i = 0; i < heap.size(); ++i) {
    in_spine[i] = is_op(i) && std::ranges::any_of(heap[i].links, [&](const loop::Link& link) {
                    return in_spine[link.target] ||
                           (is_op(link.target) && heap[link.target].born.iteration < heap[i].born.iteration);
                  });
  }
  bool only_adds = true;
  bool has_branches = false;
  Vertex::Visit visit = Vertex::Visit::Never;
  for (const std::uint32_t i : grown) {
    has_branches |= is_op(i) && !in_spine[i];
    if (!in_spine[i]) continue;
    only_adds &= heap[i].label == "Add";
    if (visit != Vertex::Visit::Retained && heap[i].visit != Vertex::Visit::Never) visit = heap[i].visit;
  }
  if (only_adds && has_branches) return Cause::RunningTotal;
  if (visit == Vertex::Visit::Retained) return Cause::StateWithRetainGraph;
  return visit == Vertex::Visit::Never ? Cause::StateWithGraph : Cause::StateThroughBackward;
}

Cause cause_of_path(const HeapGraph& heap, const Path& path, const Hop& keeping, const Vertices& grown,
                    const std::vector<Kept>& kept) {
  const int born = heap[path.back().link->target].born.iteration;
  const auto any_hop = [&](const auto& test) { return std::ranges::any_of(path, test); };
  const bool is_chain = any_hop([&](const Hop& hop) {
    return heap[hop.holder].kind == "node" && heap[hop.holder].born.iteration > born + 1;
  });
  if (keeping.link->role == "grad") return Cause::GraphOnGrad;
  if (is_chain) return cause_of_chain(heap, grown);
  if (any_hop([](const Hop& hop) { return hop.link->role == "hook"; })) return Cause::HooksNeverRemoved;
  if (!any_hop([](const Hop& hop) { return hop.link->role == "entry"; })) return Cause::GrowingVariable;
  if (std::ranges::any_of(grown, [&](std::uint32_t i) { return heap[i].kind == "node"; }))
    return Cause::ContainerOfGraphs;
  const bool pins = !kept.empty() && kept[0].shown_bytes < kept[0].bytes;
  return pins ? Cause::ContainerOfViews : Cause::ContainerOfTensors;
}

GrowthExplanation find_holder(const loop::Program& program, const loop::Budget& budget, const Trace& trace,
                              const model::Course& course, Rules rules) {
  Plan plan{.iterations = static_cast<int>(trace.iterations.size()),
            .budget = budget,
            .draw_heap_at = Plan::kEnd,
            .rules = rules};
  const Trace drawn = model::run_on_model(program, plan);
  if (!drawn.heap) throw std::logic_error("the model drew no heap");
  const HeapGraph& heap = *drawn.heap;
  Vertices grown = survivors(heap, course);
  if (grown.empty()) {
    plan.iterations -= course.cycle;
    grown = rebuilt(heap, model::run_on_model(program, plan).heap.value_or(HeapGraph{}));
  }
  if (grown.empty()) return {.line = trace.peak_line, .id = Cause::RebuiltLarger};

  // The largest storage; among nodes the oldest, whose path passes through the others.
  const std::uint32_t witness =
      *std::ranges::max_element(grown, {}, [&](std::uint32_t i) { return weight_of(heap[i]); });
  GrowthExplanation explanation{.made_line = heap[witness].born.line, .kept = list_kept(heap, grown)};

  // A variable that carries a value between iterations is to blame before one that merely sees the result;
  // and a tensor or a module before a container, which may hold only the last few of that tensor's values.
  Search search(heap);
  for (const std::string_view kind : {"tensor", "layer", ""}) {
    Path carrying;
    for (const loop::Link& link : heap[0].links) {
      if (std::ranges::count(drawn.carried, link.role) > 0 &&
          (kind.empty() || heap[link.target].kind == kind))
        carrying.push_back({0, &link});
    }
    search.spread(carrying);
  }
  search.spread_from(0);

  if (!search.reached(witness)) {
    Path cycle = cycle_above(heap, witness);
    const auto closing = std::ranges::max_element(
        cycle, {}, [](const Hop& hop) { return std::pair(!is_structural(hop), hop.link->made.step); });
    if (closing == cycle.end()) throw std::logic_error("the model keeps an object that nothing holds");
    explanation.id = cause_of_cycle(heap, *closing);
    explanation.line = closing->link->made.line;
    std::rotate(cycle.begin(), closing, cycle.end());  // Clang 15 cannot compile that of ranges.
    explanation.changing_line = changing_line(heap, cycle, true);
    explanation.chain = word_cycle(heap, cycle);
    return explanation;
  }
  const Path path = search.path_to(witness);
  const auto recent = std::ranges::find_if(
      path, [&](const Hop& hop) { return hop.link->made.iteration >= heap[witness].born.iteration; });
  const Hop& keeping = recent == path.end() ? path.back() : *recent;
  explanation.id = cause_of_path(heap, path, keeping, grown, explanation.kept);
  explanation.holder = path.front().link->role;
  explanation.line = keeping.link->made.line;
  explanation.changing_line = changing_line(heap, path, false);
  explanation.chain = word_path(heap, path);
  return explanation;
}

}  // namespace

GrowthExplanation explain_growth(const loop::Program& program, const loop::Budget& budget, const Trace& trace,
                                 const model::Course& course, Rules rules) {
  GrowthExplanation explanation = find_holder(program, budget, trace, course, rules);
  explanation.cause = wording_of(explanation.id);
  return explanation;
}

}  // namespace leakloop
