#pragma once

// The functions, methods and attributes that a loop can use.

#include <deque>
#include <unordered_map>

#include "properties/loop/interpreter.h"

namespace leakloop::loop {

/// The arguments of a builtin, in the order of its parameters. One that was left out is unbound.
struct Call {
  Interpreter& in;
  Values arguments;
  Values rest;                         ///< those of the `*` parameter
  std::vector<Keyword> more_keywords;  ///< those of the `**` parameter

  const Value& operator[](std::size_t i) const { return arguments[i]; }
  const Value& tensor(std::size_t i = 0) const { return arguments[i].to_tensor(); }
  bool flag(std::size_t i, bool otherwise = false) const {
    return arguments[i].is_given() ? in.truth(arguments[i]) : otherwise;
  }
  double number(std::size_t i, double otherwise) const {
    return arguments[i].is_given() ? arguments[i].to_number() : otherwise;
  }
  std::int64_t integer(std::size_t i, std::int64_t otherwise) const {
    return arguments[i].is_given() ? arguments[i].to_integer() : otherwise;
  }
  Machine& machine() const { return in.machine(); }
};

struct Builtin {
  using Body = std::function<Value(Call&)>;

  std::string name;
  std::vector<std::string> parameters;
  std::size_t required = 0;    ///< the leading parameters that have no default
  std::size_t positional = 0;  ///< the parameters before `*`
  bool variadic = false;
  Body body;  ///< empty for modules and constants
  Value constant;
  bool is_property = false;
  std::function<void(Interpreter&, const Value& owner, const Value& value)> setter;
  bool takes_any_keyword = false;
  bool is_base_class = false;
  bool is_decorator = false;
  // See Note [Displayed values].
  bool has_effect = false;
  bool only_displays = false;
  bool displays_options = false;  ///< whether it takes any keyword, and only displays those
  bool is_convenience = false;    ///< whether it comes from `add_conveniences`

  bool is_module() const { return !body && constant.is(Type::Unbound); }
  Value value() const { return constant.is(Type::Unbound) ? Value::of(*this) : constant; }
  std::optional<std::size_t> position_of(std::string_view parameter) const;
  Value call(Interpreter& interpreter, Values arguments, std::vector<Keyword> keywords) const {
    return call_with(interpreter, arguments, keywords);
  }
  /// The same, but it takes the values out of the caller's lists.
  [[gnu::always_inline]] Value call_with(Interpreter& interpreter, Values& arguments,
                                         std::vector<Keyword>& keywords) const {
    Call bound = bind(interpreter, arguments, keywords);
    return body(bound);
  }
  Call bind(Interpreter& interpreter, Values& arguments, std::vector<Keyword>& keywords) const;
};

/// The methods and attributes of one name, by the type that has them.
struct Member {
  std::array<const Builtin*, kTypeCount> by_type{};
  bool has_effect = false;
  bool only_displays = false;

  const Builtin* of(Type type) const { return by_type[static_cast<std::size_t>(type)]; }
};

/// Parameters are given as in Python, with the defaults left out: "input, dim=, *, keepdim=".
class Library {
 public:
  Library();

  /// By its dotted path; Python's own functions are under "builtins".
  const Builtin* find(const std::string& path) const;
  const Member* member(const std::string& name) const;
  const std::deque<Builtin>& all() const { return builtins_; }

  Builtin& function(const std::string& path, std::string_view parameters, Builtin::Body body);
  void constant(const std::string& path, Value value);
  /// The owner is the first parameter.
  void method(std::initializer_list<Type> types, const std::string& name, std::string_view parameters,
              Builtin::Body body);
  /// A method that changes something.
  void mutator(std::initializer_list<Type> types, const std::string& name, std::string_view parameters,
               Builtin::Body body);
  /// A method that only displays its arguments.
  void display(std::initializer_list<Type> types, const std::string& name);
  Builtin& property(Type type, const std::string& name, Builtin::Body getter);
  /// Both `torch.name(tensor, ...)` and `tensor.name(...)`.
  void tensor_function(const std::string& name, std::string_view parameters, const Builtin::Body& body);

 private:
  Builtin& add(const std::string& name, std::string_view parameters, Builtin::Body body);
  void publish(const Builtin& builtin);

  std::deque<Builtin> builtins_;
  std::unordered_map<std::string, const Builtin*> by_path_;
  std::unordered_map<std::string, Member> members_;
};

const Library& library();

void add_python(Library& library);
void add_containers(Library& library);
void add_creation(Library& library);
void add_elementwise(Library& library);
void add_reductions(Library& library);
void add_views(Library& library);
void add_products(Library& library);
void add_autograd(Library& library);
void add_grad_modes(Library& library);
void add_custom_functions(Library& library);
void add_layers(Library& library);
void add_losses(Library& library);
void add_forward_hooks(Library& library);
void add_optimizers(Library& library);
void add_clipping(Library& library);
void add_modules(Library& library);
void add_classes(Library& library);
void add_dicts(Library& library);
void add_strings(Library& library);
void add_devices(Library& library);
void add_conveniences(Library& library);

}  // namespace leakloop::loop
