#include "properties/fixes/carried.h"

#include "properties/model/predict.h"

namespace leakloop {
namespace {

constexpr std::size_t kMaxCarried = 16;

bool has_graph(const loop::Vertex& tensor) {
  return tensor.kind == "tensor" && std::ranges::count(tensor.links, "grad_fn", &loop::Link::role) > 0;
}

}  // namespace

std::vector<Carried> carried_tensors(const loop::Program& program, const Report& report,
                                     const loop::Budget& budget) {
  const Trace& checked = report.prediction.trace;
  const Trace trace = model::run_on_model(program, {.iterations = static_cast<int>(checked.iterations.size()),
                                                    .budget = budget,
                                                    .draw_heap_at = Plan::kEnd,
                                                    .rules = report.prediction.rules});
  if (!trace.heap) return {};
  const loop::HeapGraph& heap = *trace.heap;
  std::vector<std::pair<Carried, std::uint32_t>> pending;
  for (const loop::Link& link : heap[0].links) {
    if (std::ranges::count(trace.carried, link.role) > 0)
      pending.push_back({{link.role, link.role}, link.target});
  }
  std::vector<Carried> found;
  std::vector<bool> is_seen(heap.size());
  for (std::size_t next = 0; next < pending.size() && found.size() < kMaxCarried; ++next) {
    auto [carried, index] = pending[next];
    const loop::Vertex& vertex = heap[index];
    carried.kind = vertex.kind;
    carried.has_graph = has_graph(vertex);
    bool has_tensors = false;
    for (const loop::Link& link : vertex.links) {
      if (link.role == "entry") {
        has_tensors = true;
        carried.has_graph |= has_graph(heap[link.target]);
      } else if (vertex.kind == "layer" && !is_seen[index]) {
        const bool is_item = std::isdigit(static_cast<unsigned char>(link.role[0])) != 0;
        pending.push_back(
            {{carried.variable, carried.path + (is_item ? "[" + link.role + "]" : "." + link.role)},
             link.target});
      }
    }
    is_seen[index] = true;
    if (carried.has_graph || has_tensors) found.push_back(std::move(carried));
  }
  return found;
}

}  // namespace leakloop
