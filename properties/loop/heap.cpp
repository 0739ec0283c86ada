#include "properties/loop/heap.h"

#include <algorithm>

namespace leakloop::loop {

Object::Object(Heap& heap) : heap_(heap), born_(heap.now), older_(std::exchange(heap.newest_, this)) {
  if (older_ != nullptr) older_->newer_ = this;
  ++heap.size_;
}

Object::~Object() {
  if (older_ != nullptr) older_->newer_ = newer_;
  (newer_ != nullptr ? newer_->older_ : heap_.newest_) = older_;
  --heap_.size_;
}

void Object::cut() {
  class Cutter final : public HoldVisitor {
    void see(std::string_view /*role*/, Hold& hold, const Stamp* /*made*/) override { hold = {}; }
  } cutter;
  visit(cutter);
}

std::vector<Object*> Heap::objects() const {
  std::vector<Object*> all;
  all.reserve(size_);
  for (Object* object = newest_; object != nullptr; object = object->older_) all.push_back(object);
  std::ranges::reverse(all);
  return all;
}

void Heap::cut_all() const {
  std::vector<Hold> pinned;
  for (Object* object : objects()) pinned.emplace_back(object);
  for (const Hold& hold : pinned) hold.object()->cut();
}

void Heap::destroy(Object* object) {
  if (object->weak_slot_) *object->weak_slot_ = nullptr;
  if (destroying_) {
    dying_.push_back(object);
    return;
  }
  destroying_ = true;
  delete object;
  while (!dying_.empty()) {
    const Object* next = dying_.back();
    dying_.pop_back();
    delete next;
  }
  destroying_ = false;
}

}  // namespace leakloop::loop
