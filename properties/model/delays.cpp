#include "properties/model/delays.h"

#include "properties/model/objects.h"

namespace leakloop::model {
namespace {

/// Counts what one object has stored in it.
class Contents final : public HoldVisitor {
 public:
  Contents(int window_start, int last_cycle_start)
      : window_start_(window_start), last_cycle_start_(last_cycle_start) {}

  std::int64_t objects = 0;
  std::int64_t old = 0;     ///< plain values, and objects from before the window
  std::int64_t recent = 0;  ///< objects from the last cycle
  bool is_changing = false;

 private:
  void see(std::string_view /*role*/, loop::Hold& hold, const loop::Stamp* stored) override {
    if (stored == nullptr) return;
    const int born = hold.object()->born().iteration;
    ++objects;
    old += born < window_start_ ? 1 : 0;
    recent += born >= last_cycle_start_ ? 1 : 0;
    is_changing |= stored->iteration >= window_start_;
  }
  void see_plain(loop::Value& /*value*/, const loop::Stamp* stored) override {
    ++old;
    is_changing |= stored != nullptr && stored->iteration >= window_start_;
  }

  int window_start_;
  int last_cycle_start_;
};

/// Constants, functions and parameters with plain gradients cannot pass a graph from one iteration to the
/// next.
bool may_relay(const loop::Slot& slot) {
  const auto has_changed = [](const Tensor& tensor) {
    return tensor.source.node || tensor.storage->born().iteration >= 0 ||
           (tensor.grad && tensor.grad->source.node);
  };
  if (slot.stored.iteration >= 0) return !slot.value.is_number();
  if (slot.value.is_tensor()) return has_changed(slot.value.as<Tensor>());
  return slot.value.is(loop::Type::Context);
}

}  // namespace

Delays delays_of(const loop::Interpreter& interpreter, int window_start, int last_cycle_start) {
  constexpr std::int64_t kShort = 16;
  Delays delays;
  const auto& variables = interpreter.variables().fields;
  for (std::size_t i = 0; i < variables.size(); ++i)
    delays.relays += interpreter.is_carried(i) && may_relay(variables[i].second) ? 1 : 0;
  for (loop::Object* object : interpreter.heap().objects()) {
    const std::string_view kind = object->kind();
    if (kind == "layer") {
      const auto& fields = static_cast<const loop::Record*>(object)->fields;
      delays.relays += static_cast<int>(
          std::ranges::count_if(fields, [](const auto& field) { return may_relay(field.second); }));
    }
    if (kind != "list" && kind != "tuple" && kind != "deque" && kind != "dict") continue;
    Contents contents(window_start, last_cycle_start);
    object->visit(contents);
    // Entries that are all new may still be computed each from the one before.
    if (contents.recent > 0)
      delays.turnover =
          std::max(delays.turnover, contents.old / contents.recent + std::min(contents.recent, kShort));
    if (contents.is_changing) delays.unread = std::max(delays.unread, contents.objects);
  }
  return delays;
}

}  // namespace leakloop::model
