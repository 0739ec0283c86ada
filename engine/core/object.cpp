#include "engine/core/object.h"

#include "engine/core/context.h"

namespace leakloop::engine {

Object::Object(Context& context) : context_(context) { context.add_object(*this); }

Object::~Object() { context_.remove_object(*this); }

void Object::destroy() noexcept { context_.destroy(this); }

void Object::for_each_ref(const RefVisitor& visitor) {
  visit(visitor);
  if (!kept_) return;
  for (auto& [role, ref] : *kept_) visitor(role, ref);
}

void Object::keep(std::string_view role, AnyRef ref) {
  if (!kept_) kept_ = std::make_unique<decltype(kept_)::element_type>();
  kept_->emplace_back(role, std::move(ref));
}

void Object::forget(const Object& kept) {
  if (kept_) std::erase_if(*kept_, [&](const auto& entry) { return entry.second.object() == &kept; });
}

Object* AnyWeak::find() const {
  if (context_ == nullptr) return nullptr;
  Object* object = context_->objects()[slot_];
  return object != nullptr && object->serial() == serial_ && object->use_count() > 0 ? object : nullptr;
}

}  // namespace leakloop::engine
