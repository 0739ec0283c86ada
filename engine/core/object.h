#pragma once

// Reference counting for everything that a Context owns.
//
// Note [Teardown without recursion]
// An object whose last reference goes is put on its context's work list, and the outermost release empties
// that list. Destructors that freed their children directly would overflow the stack on a long graph.

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace leakloop::engine {

class Context;
class Object;

/// A strong reference of any type.
class AnyRef {
 public:
  AnyRef() = default;
  explicit AnyRef(Object* object);
  AnyRef(const AnyRef& other) : AnyRef(other.object_) {}
  AnyRef(AnyRef&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  AnyRef& operator=(AnyRef other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~AnyRef() { reset(); }

  void reset() noexcept;
  /// Forgets the reference without releasing it, as a planted defect may.
  void lose() { object_ = nullptr; }
  Object* object() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  Object* object_ = nullptr;
};

template <class T>
class Ref : public AnyRef {
 public:
  Ref() = default;
  explicit Ref(T* object) : AnyRef(object) {}
  template <class Derived>
    requires(!std::same_as<Derived, T> && std::derived_from<Derived, T>)
  Ref(Ref<Derived> other) : AnyRef(std::move(other)) {}

  T* get() const { return static_cast<T*>(object()); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
};

constexpr std::string_view kUnnamedRole = "stray reference";

/// Is shown each strong reference of an object, null ones too, with the role it plays.
using RefVisitor = std::function<void(std::string_view role, AnyRef& ref)>;

class Object {
 public:
  explicit Object(Context& context);
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  virtual std::string_view kind() const = 0;
  /// Every strong reference: the context breaks cycles with this, and reports draw their chains from it.
  void for_each_ref(const RefVisitor& visitor);

  /// Adds a strong reference that no ownership rule asks for. Reports name it by `role`.
  void keep(std::string_view role, AnyRef ref);
  /// The same without a name, as a real bug has none. Planted defects are made of these.
  void keep(AnyRef ref) { keep(kUnnamedRole, std::move(ref)); }
  void forget(const Object& kept);

  Context& context() const { return context_; }
  /// The index in `Context::objects()`; reused after this object has gone.
  std::uint32_t slot() const { return slot_; }
  /// Rises with each object made, and is never reused.
  std::uint64_t serial() const { return serial_; }
  std::uint32_t use_count() const { return references_; }

 protected:
  virtual void visit(const RefVisitor& /*visitor*/) {}

 private:
  friend class AnyRef;
  friend class Context;
  void destroy() noexcept;

  Context& context_;
  std::uint32_t references_ = 0;
  std::uint32_t slot_ = 0;
  std::uint64_t serial_ = 0;
  std::unique_ptr<std::vector<std::pair<std::string_view, AnyRef>>> kept_;
};

inline AnyRef::AnyRef(Object* object) : object_(object) {
  if (object_ != nullptr) ++object_->references_;
}

inline void AnyRef::reset() noexcept {
  Object* object = std::exchange(object_, nullptr);
  if (object != nullptr && --object->references_ == 0) object->destroy();
}

template <class T, class... Args>
Ref<T> make(Context& context, Args&&... args) {
  return Ref<T>(new T(context, std::forward<Args>(args)...));
}

class AnyWeak {
 public:
  AnyWeak() = default;
  explicit AnyWeak(const Object& object)
      : context_(&object.context()), slot_(object.slot()), serial_(object.serial()) {}

 protected:
  Object* find() const;

 private:
  const Context* context_ = nullptr;
  std::uint32_t slot_ = 0;
  std::uint64_t serial_ = 0;
};

/// A reference that does not keep its object alive.
template <class T>
class Weak : public AnyWeak {
 public:
  using AnyWeak::AnyWeak;
  Ref<T> lock() const { return Ref<T>(static_cast<T*>(find())); }
};

}  // namespace leakloop::engine
