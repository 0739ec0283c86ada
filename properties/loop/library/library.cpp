#include "properties/loop/library/library.h"

#include "properties/loop/closure.h"
#include "properties/loop/library/classes.h"
#include "properties/loop/library/layer.h"
#include "properties/loop/library/protocols.h"

namespace leakloop::loop {
namespace {

const Builtin* member_of(const Value& owner, const Expr& attribute) {
  return attribute.binding.member != nullptr ? attribute.binding.member->of(owner.type) : nullptr;
}

[[noreturn]] void no_attribute(const Value& owner, const Expr& attribute) {
  // Python would raise too if the owner has no attributes beyond the ones known here, or if it is one of
  // Python's own types and the attribute is none of theirs.
  constexpr auto kPythons = std::to_array<std::string_view>(
      {"copy", "count", "index", "insert", "remove", "reverse", "rotate", "sort", "maxlen", "real", "imag"});
  const bool is_pythons = owner.is_number() || owner.is_sequence();
  if (owner.is(Type::None) || owner.is(Type::Context) ||
      (is_pythons && std::ranges::count(kPythons, attribute.text) == 0)) {
    fail(ErrorKind::Attribute, "{} has no attribute '{}'", name_of(owner.type), attribute.text);
  }
  unsupported("this use of '.{}' on a {} is not in the loop language", attribute.text, name_of(owner.type));
}

}  // namespace

std::optional<std::size_t> Builtin::position_of(std::string_view parameter) const {
  const auto found = std::ranges::find(parameters, parameter);
  if (found == parameters.end()) return std::nullopt;
  return found - parameters.begin();
}

Call Builtin::bind(Interpreter& interpreter, Values& arguments, std::vector<Keyword>& keywords) const {
  if (!body) unsupported("calling '{}' is not in the loop language", name);
  Call bound{interpreter, std::move(arguments), {}};
  if (bound.arguments.size() > positional) {
    if (!variadic) unsupported("{}: more than {} arguments are not in the loop language", name, positional);
    const auto extra = bound.arguments.begin() + static_cast<std::ptrdiff_t>(positional);
    bound.rest.assign(std::make_move_iterator(extra), std::make_move_iterator(bound.arguments.end()));
    bound.arguments.resize(positional);
  }
  bound.arguments.resize(parameters.size());
  for (Keyword& keyword : keywords) {
    const std::optional<std::size_t> index = position_of(keyword.name);
    if (!index && takes_any_keyword) {
      bound.more_keywords.push_back(std::move(keyword));
      continue;
    }
    if (!index) unsupported("{}: the argument '{}' is not in the loop language", name, keyword.name);
    if (!bound[*index].is(Type::Unbound))
      fail(ErrorKind::Type, "{}: '{}' is given twice", name, keyword.name);
    bound.arguments[*index] = std::move(keyword.value);
  }
  for (std::size_t i = 0; i < required; ++i) {
    if (bound[i].is(Type::Unbound))
      fail(ErrorKind::Type, "{}: the argument '{}' is missing", name, parameters[i]);
  }
  return bound;
}

Library::Library() {
  for (const auto part :
       {add_python,  add_containers, add_creation,      add_elementwise, add_reductions,
        add_views,   add_products,   add_autograd,      add_grad_modes,  add_custom_functions,
        add_layers,  add_losses,     add_forward_hooks, add_clipping,    add_modules,
        add_classes, add_optimizers, add_dicts,         add_strings,     add_devices}) {
    part(*this);
  }
  const std::size_t essentials = builtins_.size();
  add_conveniences(*this);
  for (std::size_t i = essentials; i < builtins_.size(); ++i) builtins_[i].is_convenience = true;
}

const Builtin* Library::find(const std::string& path) const {
  const auto found = by_path_.find(path);
  return found == by_path_.end() ? nullptr : found->second;
}

const Member* Library::member(const std::string& name) const {
  const auto found = members_.find(name);
  return found == members_.end() ? nullptr : &found->second;
}

Builtin& Library::add(const std::string& name, std::string_view parameters, Builtin::Body body) {
  Builtin& builtin = builtins_.emplace_back(Builtin{.name = name, .body = std::move(body)});
  bool keywords_only = false;
  while (!parameters.empty()) {
    std::string_view parameter = parameters.substr(0, parameters.find(','));
    parameters.remove_prefix(std::min(parameter.size() + 2, parameters.size()));
    if (parameter.starts_with("**")) {
      builtin.takes_any_keyword = true;
      continue;
    }
    if (parameter.starts_with('*')) {
      keywords_only = true;
      builtin.variadic = parameter.size() > 1;
      continue;
    }
    const bool optional = parameter.ends_with('=');
    builtin.parameters.emplace_back(parameter.substr(0, parameter.find('=')));
    if (!optional) ++builtin.required;
    if (!keywords_only) ++builtin.positional;
  }
  return builtin;
}

/// Makes a builtin and the modules around it known by their paths.
void Library::publish(const Builtin& builtin) {
  by_path_[builtin.name] = &builtin;
  const std::size_t dot = builtin.name.rfind('.');
  if (dot == std::string::npos) return;
  const std::string module = builtin.name.substr(0, dot);
  if (!by_path_.contains(module)) publish(add(module, "", {}));
}

Builtin& Library::function(const std::string& path, std::string_view parameters, Builtin::Body body) {
  Builtin& builtin = add(path, parameters, std::move(body));
  publish(builtin);
  return builtin;
}

void Library::constant(const std::string& path, Value value) {
  Builtin& builtin = add(path, "", {});
  builtin.constant = std::move(value);
  publish(builtin);
}

void Library::method(std::initializer_list<Type> types, const std::string& name, std::string_view parameters,
                     Builtin::Body body) {
  const Builtin& builtin = add("." + name, parameters, std::move(body));
  for (const Type type : types) members_[name].by_type[static_cast<std::size_t>(type)] = &builtin;
}

void Library::mutator(std::initializer_list<Type> types, const std::string& name, std::string_view parameters,
                      Builtin::Body body) {
  method(types, name, parameters, std::move(body));
  members_[name].has_effect = true;
}

void Library::display(std::initializer_list<Type> types, const std::string& name) {
  method(types, name, "self, *values, **named", [](Call&) { return Value::none(); });
  members_[name].only_displays = true;
}

Builtin& Library::property(Type type, const std::string& name, Builtin::Body getter) {
  method({type}, name, "self", std::move(getter));
  builtins_.back().is_property = true;
  return builtins_.back();
}

void Library::tensor_function(const std::string& name, std::string_view parameters,
                              const Builtin::Body& body) {
  function("torch." + name, parameters, body);
  method({Type::Tensor}, name, parameters, body);
}

const Library& library() {
  static const Library instance;
  return instance;
}

Value get_attribute(Interpreter& in, const Value& owner, const Expr& attribute) {
  if (owner.is(Type::Layer) || owner.is(Type::Super)) {
    if (Value own = own_attribute(owner, attribute.text); !own.is(Type::Unbound)) return own;
  }
  const Value& self = instance_of(owner);
  if (const Builtin* member = member_of(self, attribute)) {
    if (member->is_property) return member->call(in, {self}, {});
    return {Type::Function, in.heap().make<BoundMethod>(Value::of(*member), self)};
  }
  Value field =
      owner.is(Type::Context) || owner.is(Type::Class) ? owner.as<Record>().get(attribute.text) : Value();
  if (field.is(Type::Unbound)) no_attribute(owner, attribute);
  return field;
}

void set_attribute(Interpreter& in, const Value& owner, const Expr& attribute, const Value& value) {
  const Builtin* member = member_of(owner, attribute);
  if (member != nullptr && member->setter) {
    member->setter(in, owner, value);
  } else if (owner.is(Type::Layer)) {
    if (value.is(Type::Unbound)) get_attribute(in, owner, attribute);  // raises if there is none to delete
    set_layer_attribute(owner.as<Layer>(), attribute.text, value);
  } else if (member == nullptr && owner.is(Type::Context)) {
    if (value.is(Type::Unbound)) get_attribute(in, owner, attribute);  // raises if there is none to delete
    owner.as<Record>().set(attribute.text, value);
  } else {
    no_attribute(owner, attribute);
  }
}

}  // namespace leakloop::loop
