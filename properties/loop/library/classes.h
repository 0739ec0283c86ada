#pragma once

// The classes that a loop defines, and the attributes of their instances.

#include "properties/loop/library/library.h"

namespace leakloop::loop {

/// Its fields are its methods, the inherited ones too.
class Class final : public Record {
 public:
  enum class Root : std::uint8_t { Function, Module, Sequential };

  Class(Heap& heap, Value base);
  void visit(HoldVisitor& visitor) override;

  void define(std::string_view name, Value function, bool is_static);
  /// The method, bound to `self` unless it is static. It is unbound if there is none.
  Value method_for(const Value& self, std::string_view name) const;
  Root root() const { return root_; }
  const Value& base() const { return base_; }

 private:
  Value base_;
  Root root_;
  std::vector<std::string_view> static_methods_;
};

Value instantiate(Interpreter& in, const Value& type, Values arguments, std::vector<Keyword> keywords);

/// What a layer, or a `super()` of one, has of its own or from a class of the loop. It is unbound if there is
/// nothing, and then the library's members apply to `instance_of` it.
Value own_attribute(const Value& owner, std::string_view name);
const Value& instance_of(const Value& owner);

}  // namespace leakloop::loop
