#pragma once

#include <span>

#include "engine/shape/error.h"
#include "engine/shape/layout.h"
#include "properties/loop/heap.h"

namespace leakloop::loop {

struct Builtin;

enum class Type : std::uint8_t {
  Unbound,  ///< a variable without a value, or an argument left out
  None,
  Bool,
  Int,
  Float,
  /// Numbers that came out of a tensor. They differ from device to device, so they never decide anything.
  OpaqueInt,
  OpaqueFloat,
  String,
  Ellipsis,
  DType,
  Builtin,
  // From here on, a value is an object.
  Tensor,
  Tuple,
  List,
  Deque,
  Range,
  Slice,
  Function,
  Class,
  Context,
  Layer,
  Optimizer,
  Guard,
  Handle,
  Dict,
  Super,  ///< what `super()` gives
};
constexpr std::size_t kTypeCount = static_cast<std::size_t>(Type::Super) + 1;

std::string_view name_of(Type type);

/// A machine's tensor.
class TensorObject : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "tensor"; }
  virtual const Layout& layout() const = 0;
  /// Whether it is an `nn.Parameter`. A machine that makes several objects for one tensor keeps this itself.
  virtual bool& is_parameter() { return is_parameter_; }

 private:
  bool is_parameter_ = false;
};

/// A plain value that holds this is one whose future is unknown. See Note [Doubts].
struct Doubt final : Object {
  using Object::Object;
  std::string_view kind() const override { return "doubt"; }
  bool is_inert() const override { return true; }

  bool has_decided = false;
};

struct Value {
  Value() = default;
  Value(Type tag, Hold held) : type(tag), hold(std::move(held)) {}

  static Value none() { return {Type::None, {}}; }
  static Value boolean(bool truth) { return whole(static_cast<int>(truth), Type::Bool); }
  static Value whole(std::int64_t number, Type tag = Type::Int) {
    Value value(tag, {});
    value.integer = number;
    return value;
  }
  static Value fraction(double number, Type tag = Type::Float) {
    Value value(tag, {});
    value.real = number;
    return value;
  }
  /// `literal`, which has its quotes, must outlive the value.
  static Value string(const std::string& literal) {
    Value value(Type::String, {});
    value.literal = &literal;
    return value;
  }
  static Value of(const Builtin& function) {
    Value value(Type::Builtin, {});
    value.builtin = &function;
    return value;
  }

  bool is(Type tag) const { return type == tag; }
  /// False for None, and for an argument left out.
  bool is_given() const { return type > Type::None; }
  bool is_tensor() const { return type == Type::Tensor; }
  bool is_integer() const { return type == Type::Bool || type == Type::Int; }
  bool is_number() const { return type >= Type::Bool && type <= Type::OpaqueFloat; }
  bool is_opaque() const { return type == Type::OpaqueInt || type == Type::OpaqueFloat; }
  bool is_sequence() const { return type >= Type::Tuple && type <= Type::Deque; }
  bool is_object() const { return type >= Type::Tensor; }
  /// Whether it is a string whose characters are known, unlike one with a tensor's value in it.
  bool is_known_text() const {
    return type == Type::String && (literal->front() == '"' || literal->front() == '\'');
  }
  /// Says that what happens next depends on this value.
  void decides() const {
    if (hold && !is_object()) as<Doubt>().has_decided = true;
  }

  template <class T>
  T& as() const {
    return *static_cast<T*>(hold.object());
  }
  const Layout& layout() const { return as<TensorObject>().layout(); }
  const Dims& sizes() const { return layout().sizes; }
  int rank() const { return layout().rank(); }

  // These throw the TypeError that Python would, if the value is of another type.
  double to_number() const;
  std::int64_t to_integer() const;
  std::string_view to_text() const;
  const Value& to_tensor() const;
  [[noreturn]] void mismatch(std::string_view expected) const;

  Type type = Type::Unbound;
  union {
    std::int64_t integer = 0;  ///< Bool, Int, DType
    double real;               ///< Float and the opaque numbers
    const std::string* literal;
    const Builtin* builtin;
  };
  Hold hold;  ///< the object; or, for a plain value, nothing or a Doubt
};

inline void HoldVisitor::operator()(std::string_view role, Value& value, const Stamp* made) {
  if (value.is_object()) {
    (*this)(role, value.hold, made);
  } else if (!value.is(Type::Unbound)) {
    see_plain(value, made);
  }
}

using Values = std::vector<Value>;

/// A variable, an entry of a container or an attribute, with the moment it was last stored to.
struct Slot {
  Value value;
  Stamp stored;
};

/// A tuple, a list or a deque.
class Sequence final : public Object {
 public:
  Sequence(Heap& heap, Type type, Values values);
  static Value make(Heap& heap, Type type, Values values) {
    return {type, heap.make<Sequence>(type, std::move(values))};
  }

  std::string_view kind() const override { return name_of(type_); }
  void visit(HoldVisitor& visitor) override;
  std::uint64_t fingerprint() const override;
  bool is_inert() const override { return inert_; }

  std::int64_t size() const { return std::ssize(slots_) - first_; }
  const Value& operator[](std::int64_t i) const { return slots_[first_ + i].value; }
  Values values() const;
  void set(std::int64_t i, Value value) { slots_[first_ + i] = {std::move(value), heap().now}; }
  void insert(std::int64_t i, Value value);
  void erase(std::int64_t i, std::int64_t count = 1);

  std::int64_t capacity = -1;  ///< a deque's maxlen, if it has one
  bool is_sort_result = false;

 private:
  Type type_;
  bool inert_;
  std::vector<Slot> slots_;
  std::int64_t first_ = 0;  ///< so that taking from the front costs nothing
};

/// An object with named attributes. The names must outlive it.
class Record : public Object {
 public:
  Record(Heap& heap, std::string_view kind) : Object(heap), kind_(kind) {}

  std::string_view kind() const override { return kind_; }
  void visit(HoldVisitor& visitor) override;
  std::uint64_t fingerprint() const override;

  /// Unbound if there is none.
  Value get(std::string_view name) const;
  void set(std::string_view name, Value value);
  void add(std::string_view name, Value value) {
    fields.emplace_back(name, Slot{std::move(value), heap().now});
  }

  std::vector<std::pair<std::string_view, Slot>> fields;

 private:
  std::string_view kind_;
};

/// A `range` or a slice. Only a slice may leave a bound out.
struct Interval final : Object {
  Interval(Heap& heap, std::optional<std::int64_t> from, std::optional<std::int64_t> to, std::int64_t stride)
      : Object(heap), start(from), stop(to), step(stride) {}
  std::string_view kind() const override { return "range"; }
  bool is_inert() const override { return true; }

  std::optional<std::int64_t> start, stop;
  std::int64_t step;
};

/// How many of start, start + step, ... come before stop.
std::int64_t count_steps(std::int64_t start, std::int64_t stop, std::int64_t step);

}  // namespace leakloop::loop
