#include "engine/core/context.h"

namespace leakloop::engine {
namespace {

constexpr std::size_t kUsualObjects = 128;

class Root final : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "context"; }
};

}  // namespace

Context::Context(std::shared_ptr<Device> device, Defects defects)
    : device_(std::move(device)), defects_(defects), allocator_(*device_, defects) {
  // A short run would otherwise spend much of its time on growing these.
  objects_.reserve(kUsualObjects);
  free_slots_.reserve(kUsualObjects);
  root_ = make<Root>(*this);
}

Context::~Context() {
  autograd_.saved_tensor_hooks.clear();
  root_.reset();
  // What is left sits in cycles, or was lost. Cut every reference first, so that no destructor meets an
  // object that has already gone.
  for (Object* object : objects_) {
    if (object == nullptr) continue;
    const AnyRef pinned(object);
    object->for_each_ref([](std::string_view, AnyRef& ref) { ref.reset(); });
  }
  // Closures hold tensors where no visitor sees them, so all stay pinned until those are gone.
  for (Object* object : objects_) {
    if (object != nullptr) ++object->references_;
  }
  for (const bool closures : {true, false}) {
    for (Object* object : objects_) {
      if (object != nullptr && (!closures || object->kind() != "tensor")) delete object;
    }
  }
}

void Context::add_object(Object& object) {
  object.serial_ = next_serial_++;
  if (free_slots_.empty()) {
    object.slot_ = static_cast<std::uint32_t>(objects_.size());
    objects_.push_back(&object);
  } else {
    object.slot_ = free_slots_.back();
    free_slots_.pop_back();
    objects_[object.slot_] = &object;
  }
}

void Context::remove_object(const Object& object) {
  objects_[object.slot_] = nullptr;
  free_slots_.push_back(object.slot_);
}

void Context::destroy(Object* object) noexcept {
  if (destroying_) {
    unreferenced_.push_back(object);
    return;
  }
  const Scoped outermost(destroying_, true);
  delete object;
  while (!unreferenced_.empty()) {
    const Object* next = unreferenced_.back();
    unreferenced_.pop_back();
    delete next;
  }
}

}  // namespace leakloop::engine
