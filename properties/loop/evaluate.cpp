// Evaluating expressions and calls. Statements are in interpreter.cpp.

#include "properties/loop/closure.h"
#include "properties/loop/library/classes.h"
#include "properties/loop/library/dicts.h"
#include "properties/loop/library/library.h"
#include "properties/loop/library/protocols.h"

namespace leakloop::loop {
namespace {

using Scope = Expr::Binding::Scope;

/// Calls multiply the nesting that the parser allows; this keeps the product within a default stack.
constexpr int kMaxEvaluationDepth = 1000;

[[noreturn, gnu::noinline]] void refuse_depth() {
  throw LimitExceeded("calls and expressions are nested too deeply");
}

[[noreturn, gnu::noinline]] void refuse_calls(int depth) {
  throw LimitExceeded(fmt::format("calls are nested more than {} deep", depth));
}

/// Whether this step of a displayed expression could save a tensor for backward.
bool may_save(const Expr& displayed) {
  constexpr auto kSavingNothing = std::to_array<std::string_view>(
      {"item", "detach", "sum", "mean", "size", "numel", "dim", "len", "int", "float", "str", "format"});
  if (displayed.kind == Expr::Kind::Binary)
    return displayed.op > Operator::Add && displayed.op != Operator::Sub;
  return displayed.kind == Expr::Kind::Call &&
         std::ranges::count(kSavingNothing, displayed.parts[0].text) == 0;
}

}  // namespace

Slot& Interpreter::slot_of(const Expr& name) {
  const int index = name.binding.index;
  return name.binding.scope == Scope::Local ? frame_->cells[index]->slot : globals_->fields[index].second;
}

const Value& Interpreter::load(const Expr& name) {
  const Slot& slot = slot_of(name);
  if (slot.value.is(Type::Unbound)) {
    current_ = &name;
    unsupported("name '{}' is not defined here", name.text);
  }
  if (name.binding.scope == Scope::Global && slot.stored.iteration < heap_.now.iteration) {
    carried_[name.binding.index] = true;
  }
  return slot.value;
}

Value Interpreter::evaluate(const Expr& expr) {
  using enum Expr::Kind;
  if (expr.binding.scope == Scope::Builtin) return expr.binding.builtin->value();
  if (expr.kind == Name) {
    if (on_value) on_value(expr, load(expr));
    return load(expr);
  }
  if (expr.kind == Int) return Value::whole(expr.integer);
  if (++nesting_ > kMaxEvaluationDepth) refuse_depth();  // see Note [Cheap unwinding]
  Value value = expr.kind == Call
                    ? evaluate_call(expr)
                    : (expr.kind >= Unary && expr.kind <= Conditional ? evaluate_operator(expr)
                                                                      : evaluate_composite(expr));
  --nesting_;
  if (on_value) on_value(expr, value);
  return value;
}

Value Interpreter::evaluate_composite(const Expr& expr) {
  using enum Expr::Kind;
  const std::span parts(expr.parts);
  switch (expr.kind) {
    case Absent:
    case None: return Value::none();
    case Ellipsis: return {Type::Ellipsis, {}};
    case Bool: return Value::boolean(expr.integer != 0);
    case Float: return Value::fraction(expr.real);
    case String: return parts.empty() ? Value::string(expr.text) : evaluate_string(expr);
    case Dict: return evaluate_dict(expr);
    case Comprehension: return evaluate_comprehension(expr);
    case Tuple:
    case List: {
      Values values;
      values.reserve(parts.size());
      for (const Expr& part : parts) append(part, values);
      return sequence(expr.kind == Tuple ? Type::Tuple : Type::List, std::move(values));
    }
    case Attribute:
    case Subscript: {
      const Value owner = evaluate(parts[0]);
      const Value index = expr.kind == Subscript ? evaluate(parts[1]) : Value();
      current_ = &expr;
      return expr.kind == Subscript ? get_item(*this, owner, index) : get_attribute(*this, owner, expr);
    }
    case Slice: return evaluate_slice(expr);
    case Lambda:
      return make_closure(expr.binding.index, parts.first(parts.size() - 1), nullptr, &parts.back());
    default: current_ = &expr; unsupported("syntax error: this is no expression");
  }
}

Value Interpreter::evaluate_operator(const Expr& expr) {
  const bool chooses = expr.kind == Expr::Kind::Conditional;
  Value first = evaluate(expr.parts[chooses ? 1 : 0]);
  current_ = &expr;
  if (chooses) return evaluate(expr.parts[truth(first) ? 0 : 2]);
  if (expr.kind == Expr::Kind::Unary) return unary(*this, expr.op, first);
  if (expr.op == Operator::And || expr.op == Operator::Or) {
    return truth(first) == (expr.op == Operator::Or) ? std::move(first) : evaluate(expr.parts[1]);
  }
  const Value second = evaluate(expr.parts[1]);
  current_ = &expr;
  return binary(*this, expr.op, first, second);
}

Value Interpreter::evaluate_slice(const Expr& expr) {
  std::array<std::optional<std::int64_t>, 3> bounds;
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    const Value bound = evaluate(expr.parts[i]);
    current_ = &expr;
    if (bound.is_given()) bounds[i] = bound.to_integer();
  }
  if (bounds[2] == 0) fail(ErrorKind::Value, "a slice's step cannot be zero");
  return {Type::Slice, heap_.make<Interval>(bounds[0], bounds[1], bounds[2].value_or(1))};
}

Value Interpreter::evaluate_dict(const Expr& expr) {
  const Ref<Dict> dict = heap_.make<Dict>();
  for (std::size_t i = 0; i < expr.parts.size(); i += 2) {
    const Value key = evaluate(expr.parts[i]);
    Value value = evaluate(expr.parts[i + 1]);
    current_ = &expr;
    dict->set(*this, key, std::move(value));
  }
  return {Type::Dict, dict};
}

Value Interpreter::evaluate_string(const Expr& expr) {
  Values fields;
  for (const Expr& part : expr.parts) {
    if (part.binding.scope == Scope::Ignored) evaluate_effects(part);
    fields.push_back(part.binding.scope == Scope::Ignored ? Value() : evaluate(part));
  }
  current_ = &expr;
  const std::string pattern = expr.text.substr(1);
  return formatted(*this, Value::string(pattern), {std::string_view("{\0}", 3)}, fields);
}

/// See Note [Displayed values].
void Interpreter::evaluate_effects(const Expr& displayed) {
  if (displayed.binding.scope != Scope::Ignored) {
    evaluate(displayed);
    return;
  }
  // A pack hook can keep what it is given, or close a cycle with it.
  if (pack_hooks > 0 && machine_.grad_enabled() && may_save(displayed))
    throw LimitExceeded(
        "an op in a printed value would call the pack hook; compute that value in a statement of its own");
  for (const Expr& part : displayed.parts) evaluate_effects(part);
}

Value Interpreter::evaluate_comprehension(const Expr& expr) {
  const Value iterable = evaluate(expr.parts[1].parts[1]);
  const FunctionInfo& info = program_.functions[expr.binding.index];
  Frame frame;
  for (std::size_t i = 0; i < info.locals.size() - info.captures.size(); ++i)
    frame.cells.push_back(heap_.make<Cell>(info.locals[i]));
  for (const auto& capture : info.captures) frame.cells.push_back(frame_->cells[capture.outer]);
  const Finally leave([this, outer = std::exchange(frame_, &frame)] { frame_ = outer; });
  Values results;
  run_clauses(expr, 1, iterable, results);
  current_ = &expr;
  const Value list = sequence(Type::List, std::move(results));
  return expr.text == "{" ? make_dict(*this, list) : list;
}

/// `iterable` is that of the first clause, if it has been evaluated.
void Interpreter::run_clauses(const Expr& comprehension, std::size_t first, const Value& iterable,
                              Values& results) {
  if (first == comprehension.parts.size()) return results.push_back(evaluate(comprehension.parts[0]));
  const Expr& clause = comprehension.parts[first];
  const Value subject = iterable.is(Type::Unbound) ? evaluate(clause.parts.back()) : iterable;
  current_ = &clause;
  if (clause.kind == Expr::Kind::IfClause) {
    if (truth(subject)) run_clauses(comprehension, first + 1, {}, results);
    return;
  }
  for (Value& value : elements(subject)) {
    assign(clause.parts[0], std::move(value));
    run_clauses(comprehension, first + 1, {}, results);
  }
}

void Interpreter::append(const Expr& element, Values& values) {
  if (element.kind != Expr::Kind::Starred) {
    values.push_back(evaluate(element));
    return;
  }
  const Value iterable = evaluate(element.parts[0]);
  current_ = &element;
  for (Value& value : elements(iterable)) values.push_back(std::move(value));
}

Value Interpreter::evaluate_call(const Expr& expr) {
  const Expr& function = expr.parts[0];
  Values arguments;
  arguments.reserve(expr.parts.size() + 3);
  Value callee;
  if (function.kind == Expr::Kind::Attribute && function.binding.scope != Scope::Builtin) {
    // A method is called directly, without making a bound one first. A module may override any.
    Value owner = evaluate(function.parts[0]);
    current_ = &function;
    const Builtin* method = function.binding.member != nullptr && !owner.is(Type::Layer)
                                ? function.binding.member->of(owner.type)
                                : nullptr;
    if (method != nullptr && !method->is_property) {
      callee = Value::of(*method);
      arguments.push_back(std::move(owner));
    } else {
      callee = get_attribute(*this, owner, function);
    }
  } else {
    callee = evaluate(function);
  }

  std::vector<Keyword> keywords;
  for (const Expr& argument : std::span(expr.parts).subspan(1)) {
    if (argument.binding.scope == Scope::Ignored) {
      evaluate_effects(argument);
    } else if (argument.kind == Expr::Kind::Keyword) {
      keywords.reserve(2);
      keywords.push_back({argument.text, evaluate(argument.parts[0])});
    } else {
      append(argument, arguments);
    }
  }
  current_ = &expr;
  return dispatch(callee, arguments, keywords);
}

Value Interpreter::call(const Value& callee, Values arguments, std::vector<Keyword> keywords) {
  return dispatch(callee, arguments, keywords);
}

[[gnu::always_inline]] inline Value Interpreter::dispatch(const Value& callee, Values& arguments,
                                                          std::vector<Keyword>& keywords) {
  callee.decides();
  if (callee.is(Type::Builtin)) return callee.builtin->call_with(*this, arguments, keywords);
  if (!callee.is(Type::Function) && !callee.is(Type::Layer) && !callee.is(Type::Class))
    callee.mismatch("something to call");
  charge(1);
  ++call_depth_;
  const Finally leave([this] { --call_depth_; });
  if (call_depth_ > budget_.call_depth) refuse_calls(budget_.call_depth);
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it may rebind its own name
  const Value pinned = callee;
  if (callee.is(Type::Layer)) return call_layer(*this, pinned, std::move(arguments), std::move(keywords));
  if (callee.is(Type::Class)) return instantiate(*this, pinned, std::move(arguments), std::move(keywords));
  return pinned.as<Callable>().call(*this, std::move(arguments), std::move(keywords));
}

Value Interpreter::call_back(const Value& callee, Values& arguments) {
  ++callback_depth_;
  const Finally leave([this, nesting = nesting_] {
    --callback_depth_;
    nesting_ = nesting;
  });
  finish_statement();  // enforces the budget: hooks that call backward can nest without ever ending a
                       // statement
  std::vector<Keyword> keywords;
  return dispatch(callee, arguments, keywords);
}

Value Interpreter::make_closure(int function, std::span<const Expr> parameters, const Block* body,
                                const Expr* result) {
  const Ref<Closure> closure = heap_.make<Closure>();
  closure->function = function;
  closure->parameters = parameters;
  closure->body = body;
  closure->result = result;
  closure->defaults.reserve(parameters.size());
  for (const Expr& parameter : parameters) {
    closure->defaults.push_back(parameter.parts.empty() ? Value() : evaluate(parameter.parts[0]));
  }
  for (const auto& capture : program_.functions[function].captures) {
    closure->captured.push_back(frame_->cells[capture.outer]);
  }
  return {Type::Function, closure};
}

Value Interpreter::call_closure(const Closure& closure, Values& arguments, std::vector<Keyword>& keywords) {
  const std::span parameters = closure.parameters;
  if (arguments.size() > parameters.size()) {
    fail(ErrorKind::Type, "a function of {} parameters was given {} arguments", parameters.size(),
         arguments.size());
  }
  arguments.resize(parameters.size());
  for (Keyword& keyword : keywords) {
    const auto index = std::ranges::find(parameters, keyword.name, &Expr::text) - parameters.begin();
    if (index == std::ssize(parameters) || !arguments[index].is(Type::Unbound)) {
      fail(ErrorKind::Type, "unexpected or repeated argument '{}'", keyword.name);
    }
    arguments[index] = std::move(keyword.value);
  }

  const FunctionInfo& info = program_.functions[closure.function];
  Frame frame;
  frame.cells.reserve(info.locals.size());
  for (std::size_t i = 0; i < info.locals.size() - closure.captured.size(); ++i) {
    frame.cells.push_back(heap_.make<Cell>(info.locals[i]));
    if (i >= parameters.size()) continue;
    if (arguments[i].is(Type::Unbound)) arguments[i] = closure.defaults[i];
    if (arguments[i].is(Type::Unbound))
      fail(ErrorKind::Type, "the argument '{}' is missing", parameters[i].text);
    frame.cells[i]->slot = {std::move(arguments[i]), heap_.now};
  }
  frame.cells.insert(frame.cells.end(), closure.captured.begin(), closure.captured.end());

  // If the call raises, the line stays where it did.
  const int line = heap_.now.line;
  const Expr* site = current_;
  const Finally leave([this, outer = std::exchange(frame_, &frame)] { frame_ = outer; });
  if (closure.body != nullptr) {
    run(*closure.body);
  } else {
    heap_.now.line = closure.result->position.line;
    frame.result = evaluate(*closure.result);
  }
  heap_.now.line = line;
  ++heap_.now.step;
  current_ = site;
  return std::move(frame.result);
}

Value Interpreter::sequence(Type type, Values values) {
  return Sequence::make(heap_, type, std::move(values));
}

const std::string& Interpreter::intern(std::string text) {
  charge(std::ssize(text) / 4);
  return *texts_.insert(std::move(text)).first;
}

Values Interpreter::elements(const Value& iterable) {
  if (iterable.is(Type::Dict)) return iterable.as<Dict>().keys(*this);
  if (iterable.is(Type::Layer)) return layers_in(iterable);
  if (iterable.is_sequence()) {
    charge(iterable.as<Sequence>().size());
    return iterable.as<Sequence>().values();
  }
  if (iterable.is_tensor() || iterable.is(Type::String))
    unsupported("iterating over a {} is not in the loop language", name_of(iterable.type));
  if (!iterable.is(Type::Range)) iterable.mismatch("a sequence");
  const auto& range = iterable.as<Interval>();
  std::uint64_t next = range.start.value_or(0);
  const std::int64_t count = count_steps(range.start.value_or(0), range.stop.value_or(0), range.step);
  charge(count);
  Values values;
  for (std::int64_t i = 0; i < count; ++i, next += range.step)
    values.push_back(Value::whole(static_cast<std::int64_t>(next)));
  return values;
}

bool Interpreter::truth(const Value& value) {
  value.decides();
  if (value.is_tensor() || value.is(Type::Range) || value.is(Type::String) ||
      (value.is_number() && !value.is_integer())) {
    unsupported("a condition may use integers and lengths, but not a tensor's value, a float or a string");
  }
  std::int64_t amount = value.is_integer() ? value.integer : static_cast<int>(value.is_given());
  if (value.is_sequence() || value.is(Type::Dict) || is_list_of_layers(value))
    amount = length_of(*this, value);
  note(amount, 0);
  return amount != 0;
}

}  // namespace leakloop::loop
