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

/// Of a sequence, a dict or a list of layers.
std::int64_t length_of(Interpreter& in, const Value& container);

/// Puts the fields in the place of the placeholders, in order. The result's text is unknown unless each field
/// is an integer or a known string.
Value formatted(Interpreter& in, const Value& pattern, std::initializer_list<std::string_view> placeholders,
                std::span<const Value> fields);
/// The text of one or two values.
Value concatenated(Interpreter& in, std::span<const Value> parts);

Value call_layer(Interpreter& in, const Value& layer, Values arguments, std::vector<Keyword> keywords);
/// Whether it is a Sequential or a ModuleList.
bool is_list_of_layers(const Value& value);
Values layers_in(const Value& list);

/// A context manager.
class Guard : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "context manager"; }
  virtual void around(Interpreter& in, const std::function<void()>& body) = 0;
};

}  // namespace leakloop::loop
