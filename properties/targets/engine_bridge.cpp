#include "properties/targets/engine_bridge.h"

#include <numeric>

namespace leakloop::bridge {
namespace {

loop::Vertex describe(const engine::Object& object) {
  loop::Vertex vertex{.kind = object.kind()};
  if (const auto* node = dynamic_cast<const engine::Node*>(&object)) {
    vertex.label = node->name();
    vertex.number = node->number();
  }
  if (const auto* tensor = dynamic_cast<const engine::TensorImpl*>(&object))
    vertex.label = to_string(tensor->layout);
  if (const auto* storage = dynamic_cast<const engine::Storage*>(&object)) vertex.bytes = storage->bytes();
  if (const auto* saved = dynamic_cast<const engine::Saved*>(&object)) {
    vertex.is_saved_output = saved->is_output();
    vertex.label = (saved->is_output() ? "saved output " : "saved input ") + to_string(saved->layout());
  }
  return vertex;
}

}  // namespace

void draw_engine(engine::Context& context, loop::Heap& heap, loop::HeapDrawing& drawing) {
  std::vector<loop::Vertex>& vertices = drawing.graph.vertices;
  const std::uint32_t first = drawing.graph.size();
  const auto index_of = [first](const engine::Object& object) { return first + object.slot(); };
  vertices.resize(first + context.objects().size());

  // Where each vertex stands for another.
  std::vector<std::uint32_t> meant(vertices.size());
  std::iota(meant.begin(), meant.end(), 0);
  for (loop::Object* object : heap.objects()) {
    if (const auto* value = dynamic_cast<TensorValue*>(object))
      meant[drawing.index_of(*value)] = index_of(*value->tensor.impl());
  }
  for (engine::Object* object : context.objects()) {
    if (object == nullptr) continue;
    const std::uint32_t index = index_of(*object);
    loop::Vertex& vertex = vertices[index] = describe(*object);
    object->for_each_ref([&](std::string_view role, engine::AnyRef& ref) {
      if (ref) vertex.links.push_back({std::string(role), index_of(*ref.object())});
    });
    if (auto* holder = dynamic_cast<HoldsValues*>(object)) holder->visit_values(drawing.visitor(index));
    if ((vertex.kind == "derivative" || vertex.kind == "recomputation") && vertex.links.size() == 1) {
      meant[index] = vertex.links[0].target;
    }
  }
  for (std::uint32_t i = 0; i < vertices.size(); ++i) {
    if (meant[i] != i) vertices[i] = {};
    for (loop::Link& link : vertices[i].links) link.target = meant[link.target];
  }
}

}  // namespace leakloop::bridge
