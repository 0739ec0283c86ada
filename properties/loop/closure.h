#pragma once

#include "properties/loop/interpreter.h"

namespace leakloop::loop {

struct Interpreter::Cell final : Object {
  Cell(Heap& heap, std::string_view variable) : Object(heap), name(variable) {}
  std::string_view kind() const override { return "cell"; }
  void visit(HoldVisitor& visitor) override { visitor(name, slot.value, &slot.stored); }

  std::string_view name;
  Slot slot;
};

/// Anything of Type::Function.
class Callable : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "function"; }
  virtual Value call(Interpreter& interpreter, Values arguments, std::vector<Keyword> keywords) = 0;
};

/// A function, with the object that it gets as its first argument.
class BoundMethod final : public Callable {
 public:
  BoundMethod(Heap& heap, Value function, Value owner)
      : Callable(heap), function_(std::move(function)), owner_(std::move(owner)) {}

  void visit(HoldVisitor& visitor) override {
    visitor("function", function_);
    visitor("self", owner_);
  }
  Value call(Interpreter& interpreter, Values arguments, std::vector<Keyword> keywords) override {
    arguments.insert(arguments.begin(), owner_);
    return interpreter.call(function_, std::move(arguments), std::move(keywords));
  }

 private:
  Value function_;
  Value owner_;
};

/// A `def` or a `lambda`.
struct Interpreter::Closure final : Callable {
  using Callable::Callable;

  Value call(Interpreter& interpreter, Values arguments, std::vector<Keyword> keywords) override {
    return interpreter.call_closure(*this, arguments, keywords);
  }
  void visit(HoldVisitor& visitor) override {
    for (std::size_t i = 0; i < defaults.size(); ++i) visitor(parameters[i].text, defaults[i]);
    for (Ref<Cell>& cell : captured) visitor("closure", cell);
  }
  std::uint64_t fingerprint() const override { return function; }

  int function = 0;
  std::span<const Expr> parameters;
  const Block* body = nullptr;   ///< of a def
  const Expr* result = nullptr;  ///< of a lambda
  Values defaults;               ///< one for each parameter; unbound where it has none
  std::vector<Ref<Cell>> captured;
};

}  // namespace leakloop::loop
