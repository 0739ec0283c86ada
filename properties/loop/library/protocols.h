#pragma once

// What Python's operators and special methods mean for each type of value.

#include "properties/loop/interpreter.h"

namespace leakloop::loop {

Value unary(Interpreter& in, Operator op, const Value& operand);
Value binary(Interpreter& in, Operator op, const Value& a, const Value& b);
/// `a op= b`: returns what the target is bound to afterwards.
Value binary_in_place(Interpreter& in, Operator op, const Value& a, const Value& b);

// Storing an unbound value deletes the attribute or item.
Value get_attribute(Interpreter& in, const Value& owner, const Expr& attribute);
void set_attribute(Interpreter& in, const Value& owner, const Expr& attribute, const Value& value);
Value get_item(Interpreter& in, const Value& owner, const Value& index);
void set_item(Interpreter& in, const Value& owner, const Value& index, const Value& value);

/// Resolves an index, which may be negative, among `size` elements. Raises IndexError.
std::int64_t resolve_index(Interpreter& in, const Value& index, std::int64_t size);
/// The elements that a slice selects among `size`.
Range resolve_slice(Interpreter& in, const Interval& slice, std::int64_t size);

Value call_layer(Interpreter& in, const Value& layer, Values arguments, std::span<const Keyword> keywords);
/// A layer of a Sequential.
Value child_layer(Interpreter& in, const Value& layer, const Value& index);

/// A context manager.
class Guard : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "context manager"; }
  virtual void around(Interpreter& in, const std::function<void()>& body) = 0;
};

}  // namespace leakloop::loop
