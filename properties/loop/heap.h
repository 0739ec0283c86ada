#pragma once

// Reference-counted objects for the interpreter's values and the model. As in Python without its cycle
// collector, an object lives for as long as anything holds it, and so a cycle lives for ever.

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "properties/plumbing/hash.h"

namespace leakloop::loop {

/// When and where in a run something happened.
struct Stamp {
  static constexpr int kSetUp = -1;
  int line = 0;
  int iteration = kSetUp;
  std::int64_t step = 0;
};

class Heap;
class Object;
struct Value;
struct Vertex;

/// Holds an object of any type alive.
class Hold {
 public:
  Hold() = default;
  explicit Hold(Object* object);
  Hold(const Hold& other) : Hold(other.object_) {}
  Hold(Hold&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Hold& operator=(Hold other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Hold();

  Object* object() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  Object* object_ = nullptr;
};

template <class T>
class Ref : public Hold {
 public:
  Ref() = default;
  explicit Ref(T* object) : Hold(object) {}
  template <class Derived>
    requires(!std::same_as<Derived, T> && std::derived_from<Derived, T>)
  Ref(Ref<Derived> other) : Hold(std::move(other)) {}

  T* get() const { return static_cast<T*>(object()); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
};

/// Is shown everything that an object holds.
class HoldVisitor {
 public:
  virtual ~HoldVisitor() = default;
  /// `made` says when the hold was taken, where that is later than the birth of both its ends.
  void operator()(std::string_view role, Hold& hold, const Stamp* made = nullptr) {
    if (hold) see(role, hold, made);
  }
  void operator()(std::string_view role, Value& value, const Stamp* made = nullptr);

 private:
  /// Is shown a value that is no object, such as a number.
  virtual void see_plain(Value& /*value*/, const Stamp* /*made*/) {}
  virtual void see(std::string_view role, Hold& hold, const Stamp* made) = 0;
};

class Object {
 public:
  explicit Object(Heap& heap);
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  virtual std::string_view kind() const = 0;
  virtual void visit(HoldVisitor& /*visitor*/) {}
  /// Adds what a report says of this object.
  virtual void describe(Vertex& /*vertex*/) const {}
  /// Whatever, besides what it holds, can change the rest of the run.
  virtual std::uint64_t fingerprint() const { return 0; }
  /// True if no tensor, node or function can ever be reached from here.
  virtual bool is_inert() const { return false; }
  /// Lets go of everything that it holds.
  virtual void cut();

  Heap& heap() const { return heap_; }
  const Stamp& born() const { return born_; }
  /// Scratch for whoever walks the heap.
  mutable std::uint64_t mark = 0;

 private:
  friend class Hold;
  friend class Heap;
  template <class T>
  friend class Weak;

  Heap& heap_;
  Stamp born_;
  std::int64_t holders_ = 0;
  Object* older_ = nullptr;
  Object* newer_ = nullptr;
  std::shared_ptr<Object*> weak_slot_;  ///< made for the first weak reference, and nulled at death
};

template <class T>
class Weak {
 public:
  Weak() = default;
  explicit Weak(T& target) {
    Object& object = target;
    if (!object.weak_slot_) object.weak_slot_ = std::make_shared<Object*>(&object);
    weak_slot_ = object.weak_slot_;
  }
  T* get() const { return weak_slot_ ? static_cast<T*>(*weak_slot_) : nullptr; }

 private:
  std::shared_ptr<Object*> weak_slot_;
};

/// Knows every live object. It must outlive them, and `cut_all` must have freed the cycles by then.
class Heap {
 public:
  template <class T, class... Args>
  Ref<T> make(Args&&... args) {
    return Ref<T>(new T(*this, std::forward<Args>(args)...));
  }

  /// Oldest first.
  std::vector<Object*> objects() const;
  std::int64_t size() const { return size_; }
  /// Makes every object let go of what it holds.
  void cut_all() const;
  /// The first of `size()` values that no object's `mark` has had yet.
  std::uint64_t fresh_marks() { return std::exchange(next_mark_, next_mark_ + size_ + 1); }

  Stamp now;

 private:
  friend class Object;
  friend class Hold;
  void destroy(Object* object);

  Object* newest_ = nullptr;
  std::int64_t size_ = 0;
  std::vector<Object*> dying_;  ///< freed in turn rather than recursively: chains can be very long
  bool destroying_ = false;
  std::uint64_t next_mark_ = 1;
};

inline Hold::Hold(Object* object) : object_(object) {
  if (object_ != nullptr) ++object_->holders_;
}

inline Hold::~Hold() {
  if (object_ != nullptr && --object_->holders_ == 0) object_->heap_.destroy(object_);
}

using leakloop::mix;

}  // namespace leakloop::loop
