#pragma once

#include <string>
#include <vector>

#include "properties/loop/heap.h"

namespace leakloop::loop {

struct Link {
  std::string role;
  std::uint32_t target = 0;
  Stamp made;
};

struct Vertex {
  /// What backward has done to a node.
  enum class Visit : std::uint8_t { Never, Retained, Released };

  std::string_view kind;
  std::string label;        ///< an op's name, or a tensor's type
  std::int64_t bytes = 0;   ///< of a storage; or, of a tensor, those that its elements need
  std::int64_t number = 0;  ///< of a node, in the order of making: the same on every machine
  Stamp born;
  Visit visit = Visit::Never;
  std::vector<Link> links;
  bool is_saved_output = false;

  /// Whether it shows in the figures.
  bool is_counted() const {
    return kind == "node" || kind == "saved" || kind == "hook" || (kind == "storage" && bytes > 0);
  }
};

/// Who holds what, at one moment. Vertex 0 stands for the variables, and its roles are their names.
struct HeapGraph {
  std::vector<Vertex> vertices;

  const Vertex& operator[](std::uint32_t index) const { return vertices[index]; }
  std::uint32_t size() const { return static_cast<std::uint32_t>(vertices.size()); }
};

/// Draws every object of a heap, reachable or not.
class HeapDrawing {
 public:
  HeapDrawing(Heap& heap, Object& variables);

  std::uint32_t index_of(const Object& object) const {
    return static_cast<std::uint32_t>(object.mark - first_mark_);
  }
  /// Adds a link from the vertex `holder` for everything that `visitor(holder)` is shown.
  HoldVisitor& visitor(std::uint32_t holder);

  HeapGraph graph;

 private:
  class Linker final : public HoldVisitor {
   public:
    explicit Linker(HeapDrawing& drawing) : drawing_(drawing) {}
    std::uint32_t holder = 0;

   private:
    void see(std::string_view role, Hold& hold, const Stamp* made) override;
    HeapDrawing& drawing_;
  };

  std::uint64_t first_mark_;
  Linker linker_{*this};
};

/// A hash of everything that `variables` reach. It is the same for two heaps of the same shape, whatever
/// their Python numbers and absolute versions.
std::uint64_t shape_of(Object& variables);

}  // namespace leakloop::loop
