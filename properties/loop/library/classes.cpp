#include "properties/loop/library/classes.h"

#include "properties/loop/closure.h"
#include "properties/loop/library/layer.h"
#include "properties/loop/library/protocols.h"

namespace leakloop::loop {
namespace {

struct Super final : Object {
  Super(Heap& heap, Value base_class, Value instance)
      : Object(heap), base(std::move(base_class)), self(std::move(instance)) {}
  std::string_view kind() const override { return "super"; }
  void visit(HoldVisitor& visitor) override {
    visitor("class", base);
    visitor("self", self);
  }

  Value base;
  Value self;
};

Class::Root root_of(const Value& base) {
  if (base.is(Type::Class)) return base.as<Class>().root();
  if (!base.is(Type::Builtin) || !base.builtin->is_base_class) unsupported("{}", kClassRule);
  if (base.builtin->name.ends_with("Function")) return Class::Root::Function;
  return base.builtin->name.ends_with("Sequential") ? Class::Root::Sequential : Class::Root::Module;
}

bool is_function_object(const Layer& layer) {
  return layer.type.is_given() && layer.type.as<Class>().root() == Class::Root::Function;
}

}  // namespace

Class::Class(Heap& heap, Value base) : Record(heap, "class"), base_(std::move(base)), root_(root_of(base_)) {
  if (!base_.is(Type::Class)) return;
  fields = base_.as<Class>().fields;
  static_methods_ = base_.as<Class>().static_methods_;
}

void Class::visit(HoldVisitor& visitor) {
  Record::visit(visitor);
  visitor("class", base_.hold);
}

void Class::define(std::string_view name, Value function, bool is_static) {
  set(name, std::move(function));
  std::erase(static_methods_, name);
  if (is_static) static_methods_.push_back(name);
}

Value Class::method_for(const Value& self, std::string_view name) const {
  Value function = get(name);
  if (function.is(Type::Unbound) || std::ranges::count(static_methods_, name) > 0) return function;
  return {Type::Function, heap().make<BoundMethod>(std::move(function), self)};
}

Value instantiate(Interpreter& in, const Value& type, Values arguments, std::vector<Keyword> keywords) {
  const auto& methods = type.as<Class>();
  Value self(Type::Layer, in.heap().make<Layer>());
  auto& layer = self.as<Layer>();
  layer.type = type;
  layer.is_initialised = methods.root() == Class::Root::Function;
  layer.is_list = methods.root() == Class::Root::Sequential;
  if (layer.is_list) layer.forward = run_in_sequence;
  Value initialiser = methods.method_for(self, "__init__");
  if (initialiser.is(Type::Unbound)) {
    initialiser = Value::of(*library().member("__init__")->of(Type::Layer));
    arguments.insert(arguments.begin(), self);
  }
  in.call(initialiser, std::move(arguments), std::move(keywords));
  return self;
}

Value call_layer(Interpreter& in, const Value& layer, Values arguments, std::vector<Keyword> keywords) {
  const auto& self = layer.as<Layer>();
  if (is_function_object(self))
    fail(
        "Legacy autograd function with non-static forward method is deprecated; make its methods static, and "
        "call "
        "`apply` on the class");
  if (!self.is_initialised) fail(ErrorKind::Attribute, "this module has never called `super().__init__()`");
  return (self.hooks.empty() ? call_forward : call_with_hooks)(in, layer, std::move(arguments),
                                                               std::move(keywords));
}

Value call_forward(Interpreter& in, const Value& layer, Values arguments, std::vector<Keyword> keywords) {
  const Value forward = own_attribute(layer, "forward");
  if (forward.is_given()) return in.call(forward, std::move(arguments), std::move(keywords));
  return call_built_in_forward(in, layer.as<Layer>(), std::move(arguments), keywords);
}

const Value& instance_of(const Value& owner) {
  return owner.is(Type::Super) ? owner.as<Super>().self : owner;
}

Value own_attribute(const Value& owner, std::string_view name) {
  const Value& self = instance_of(owner);
  const auto& layer = self.as<Layer>();
  if (Value field = owner.is(Type::Layer) ? layer.get(name) : Value(); !field.is(Type::Unbound)) return field;
  if (name == "apply" && is_function_object(layer)) {
    const Value apply = Value::of(*library().member("apply")->of(Type::Class));
    return {Type::Function, layer.heap().make<BoundMethod>(apply, layer.type)};
  }
  const Value& type = owner.is(Type::Super) ? owner.as<Super>().base : layer.type;
  return type.is(Type::Class) ? type.as<Class>().method_for(self, name) : Value();
}

void add_classes(Library& library) {
  library.function("builtins.super", "type, instance", [](Call& c) {
    if (!c[0].is(Type::Class) || !c[1].is(Type::Layer))
      unsupported("in the loop language, `super` is for the methods of an instance");
    return Value(Type::Super, c.in.heap().make<Super>(c[0].as<Class>().base(), c[1]));
  });
  library.mutator({Type::Layer}, "__init__", "self, *layers", [](Call& c) {
    auto& layer = c[0].as<Layer>();
    if (!layer.is_list && !c.rest.empty()) fail(ErrorKind::Type, "this class takes no arguments");
    layer.is_initialised = true;
    add_to_sequential(c.in, layer, c.rest);
    return Value::none();
  });
}

}  // namespace leakloop::loop
