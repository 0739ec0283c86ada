#include "properties/targets/engine_step.h"

#include <fmt/format.h>

#include "properties/loop/heap_paths.h"
#include "properties/targets/engine_bridge.h"
#include "properties/targets/engine_machine.h"

namespace leakloop {
namespace {

std::uint64_t newest_serial(const engine::Context& context) {
  std::uint64_t newest = 0;
  for (const engine::Object* object : context.objects())
    newest = std::max(newest, object != nullptr ? object->serial() : 0);
  return newest;
}

/// Who holds the oldest counted object that was made after `serial`.
std::string holders_of_survivor(engine::Context& context, std::uint64_t serial) {
  loop::Heap heap;
  const loop::Ref<loop::Record> variables = heap.make<loop::Record>("variables");
  loop::HeapDrawing drawing(heap, *variables);
  bridge::draw_engine(context, heap, drawing);
  loop::HeapGraph& graph = drawing.graph;

  std::vector<std::uint32_t> holders(graph.size());
  for (const loop::Vertex& vertex : graph.vertices) {
    for (const loop::Link& link : vertex.links) ++holders[link.target];
  }
  const engine::Object* survivor = nullptr;
  for (const engine::Object* object : context.objects()) {
    if (object == nullptr) continue;
    const std::uint32_t index = object->slot() + 1;
    if (object->use_count() > holders[index])
      graph.vertices[0].links.push_back({"a handle outside the graph", index});
    if (object->serial() > serial && graph[index].is_counted() &&
        (survivor == nullptr || object->serial() < survivor->serial()))
      survivor = object;
  }
  if (survivor == nullptr) return "";
  Search search(graph);
  search.spread_from(0);
  const std::uint32_t index = survivor->slot() + 1;
  if (search.reached(index))
    return fmt::format("\nheld by {}", fmt::join(word_path(graph, search.path_to(index)), " -> "));
  return fmt::format("\nheld by the cycle {}",
                     fmt::join(word_cycle(graph, cycle_above(graph, index)), " -> "));
}

}  // namespace

std::optional<std::string> find_step_growth(engine::Context& context, const std::function<void()>& step,
                                            int window) {
  if (window < 1) throw std::invalid_argument("a window needs at least one step");
  loop::Heap heap;
  const std::unique_ptr<loop::Machine> machine = make_engine_machine(context, heap);
  const auto run_window = [&] {
    for (int i = 0; i < window; ++i) step();
    return machine->usage().live;
  };
  const loop::Figures first = run_window();
  const std::uint64_t settled = newest_serial(context);
  const loop::Figures second = run_window();
  const loop::Figures third = run_window();
  if (!second.exceeds(first) || !third.exceeds(second)) return std::nullopt;
  const loop::Figures rise = third - second;
  const auto each = [&](std::int64_t amount) { return static_cast<double>(amount) / window; };
  return fmt::format("each step adds {:g} bytes, {:g} nodes and {:g} hooks{}", each(rise.bytes),
                     each(rise.nodes), each(rise.hooks), holders_of_survivor(context, settled));
}

}  // namespace leakloop
