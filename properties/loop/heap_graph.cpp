#include "properties/loop/heap_graph.h"

namespace leakloop::loop {

HeapDrawing::HeapDrawing(Heap& heap, Object& variables) : first_mark_(heap.fresh_marks()) {
  std::vector<Object*> objects = heap.objects();
  std::erase(objects, &variables);
  objects.insert(objects.begin(), &variables);
  graph.vertices.reserve(objects.size());
  for (const Object* object : objects) {
    object->mark = first_mark_ + graph.size();
    graph.vertices.push_back({.kind = object->kind(), .born = object->born()});
    object->describe(graph.vertices.back());
  }
  for (Object* object : objects) object->visit(visitor(index_of(*object)));
}

HoldVisitor& HeapDrawing::visitor(std::uint32_t holder) {
  linker_.holder = holder;
  return linker_;
}

void HeapDrawing::Linker::see(std::string_view role, Hold& hold, const Stamp* made) {
  Vertex& vertex = drawing_.graph.vertices[holder];
  const Stamp& born = hold.object()->born();
  const Stamp& later = born.step > vertex.born.step ? born : vertex.born;
  vertex.links.push_back(
      {std::string(role), drawing_.index_of(*hold.object()), made != nullptr ? *made : later});
}

std::uint64_t shape_of(Object& variables) {
  // Numbers the objects in the order that they are first met, and hashes each hold by that number.
  class Hasher final : public HoldVisitor {
   public:
    explicit Hasher(Object& root) : first_mark_(root.heap().fresh_marks()), queue_{&root} {}

    std::uint64_t run() {
      for (std::size_t next = 0; next < queue_.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
        Object& object = *queue_[next];
        hash_ = mix(mix(hash_, object.kind().size()), object.fingerprint());
        object.visit(*this);
      }
      return hash_;
    }

   private:
    void see(std::string_view role, Hold& hold, const Stamp* /*made*/) override {
      Object& object = *hold.object();
      if (object.is_inert()) return;
      if (object.mark < first_mark_) {
        object.mark = first_mark_ + queue_.size();
        queue_.push_back(&object);
      }
      hash_ = mix(mix(hash_, std::hash<std::string_view>()(role)), object.mark - first_mark_);
    }

    std::uint64_t first_mark_;
    std::vector<Object*> queue_;
    std::uint64_t hash_ = 0;
  };
  return Hasher(variables).run();
}

}  // namespace leakloop::loop
