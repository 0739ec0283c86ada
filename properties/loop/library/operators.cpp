// Python's operators on numbers and sequences. Those on tensors are in elementwise.cpp.

#include <cmath>

#include "properties/loop/library/dicts.h"
#include "properties/loop/library/protocols.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

[[noreturn]] void bad_operands(Operator op, const Value& a, const Value& b) {
  if (a.is(Type::String) || b.is(Type::String) || (a.is_sequence() && b.is_sequence() && is_comparison(op))) {
    unsupported("'{}' on {} and {} is not in the loop language", spelling(op), name_of(a.type),
                name_of(b.type));
  }
  fail(ErrorKind::Type, "unsupported operands for {}: {} and {}", spelling(op), name_of(a.type),
       name_of(b.type));
}

bool compare(Interpreter& in, Operator op, const Value& a, const Value& b) {
  using enum Operator;
  a.decides();
  b.decides();
  // These have no gap, but how they turn out must repeat too.
  const auto noted = [&](bool outcome) {
    in.note(outcome ? 0 : 1, 0);
    return outcome;
  };
  if (op == Is || op == IsNot) {
    if (a.is_given() && b.is_given()) unsupported("'is' may only compare with None");
    return noted(a.type == b.type) == (op == Is);
  }
  if (op == In || op == NotIn) {
    if (b.is(Type::Dict)) return b.as<Dict>().get(in, a).is(Type::Unbound) == (op == NotIn);
    if (a.is_object() || !b.is_sequence()) unsupported("this use of 'in' is not in the loop language");
    return std::ranges::any_of(in.elements(b),
                               [&](const Value& each) { return compare(in, Equal, a, each); }) == (op == In);
  }
  if (op == Equal || op == NotEqual) {
    if (!a.is_given() || !b.is_given()) return noted(a.type == b.type) == (op == Equal);
    if (a.is_known_text() && b.is_known_text()) return noted(a.to_text() == b.to_text()) == (op == Equal);
    if (a.is_object() || b.is_object())
      unsupported("comparing a {} is not in the loop language", name_of((a.is_object() ? a : b).type));
  }
  if (!a.is_number() || !b.is_number()) bad_operands(op, a, b);
  if (!a.is_integer() || !b.is_integer()) {
    unsupported("a condition may compare integers and lengths, but not a tensor's value or a float");
  }
  in.note(a.integer, b.integer);
  switch (op) {
    case Less: return a.integer < b.integer;
    case LessEqual: return a.integer <= b.integer;
    case Greater: return a.integer > b.integer;
    case GreaterEqual: return a.integer >= b.integer;
    default: return (a.integer == b.integer) == (op == Equal);
  }
}

/// Empty if the result is no integer, or does not fit.
std::optional<std::int64_t> integer_arithmetic(Interpreter& in, Operator op, std::int64_t a, std::int64_t b) {
  using enum Operator;
  std::int64_t result = 1;
  bool overflow = op == Div;
  if (op == Add) overflow = __builtin_add_overflow(a, b, &result);
  if (op == Sub) overflow = __builtin_sub_overflow(a, b, &result);
  if (op == Mul) overflow = __builtin_mul_overflow(a, b, &result);
  if (op == Pow) {
    overflow = b < 0 || (b > 64 && (a > 1 || a < -1));
    const std::int64_t times = b > 64 ? 2 + b % 2 : b;
    for (std::int64_t i = 0; i < times && !overflow; ++i)
      overflow = __builtin_mul_overflow(result, a, &result);
  }
  if (op == FloorDiv || op == Mod) {
    if (b == -1) return op == Mod ? 0 : integer_arithmetic(in, Sub, 0, a);
    const bool rounds_down = a % b != 0 && (a < 0) != (b < 0);
    const std::int64_t remainder = a % b + (rounds_down ? b : 0);
    in.note(remainder, 0);
    in.note(remainder, b);
    result = op == Mod ? remainder : a / b - static_cast<int>(rounds_down);
  }
  return overflow ? std::nullopt : std::optional(result);
}

/// Two numbers, of which one must stay the same for the operation to be linear. See Note [Doubts].
std::pair<std::uint64_t, std::uint64_t> factors_of(Operator op, std::int64_t a, std::int64_t b) {
  using enum Operator;
  if (op == Mul) return {a, b};
  if (op == Pow) return {mix(mix(1, a), b), mix(mix(1, a), b)};
  if ((op == FloorDiv || op == Mod) && b != -1) return {a / b, b};
  return {};
}

double real_arithmetic(Operator op, double a, double b) {
  switch (op) {
    case Operator::Add: return a + b;
    case Operator::Sub: return a - b;
    case Operator::Mul: return a * b;
    case Operator::Div: return a / b;
    case Operator::FloorDiv: return std::floor(a / b);
    case Operator::Mod: return a - b * std::floor(a / b);
    default: return std::pow(a, b);
  }
}

Value arithmetic(Interpreter& in, Operator op, const Value& a, const Value& b) {
  using enum Operator;
  if ((op == Div || op == FloorDiv || op == Mod) && !b.is_opaque()) {
    if (b.is_integer()) in.note(b.integer, 0);
    if (b.to_number() == 0) fail(ErrorKind::ZeroDivision, "division by zero");
  }
  if (a.is_integer() && b.is_integer()) {
    if (const auto result = integer_arithmetic(in, op, a.integer, b.integer)) {
      Value whole = Value::whole(*result);
      const auto [first, second] = factors_of(op, a.integer, b.integer);
      whole.hold = in.doubts().note_product(in.site(), first, second);
      if (a.hold || b.hold) whole.hold = a.hold ? a.hold : b.hold;
      return whole;
    }
  }
  const auto is_whole = [](const Value& value) { return value.is_integer() || value.is(Type::OpaqueInt); };
  const double result = real_arithmetic(op, a.to_number(), b.to_number());
  const bool inverts = op == Div || (op == Pow && b.is_integer() && b.integer < 0);
  if (is_whole(a) && is_whole(b) && !inverts) return Value::fraction(result, Type::OpaqueInt);
  return Value::fraction(result, a.is_opaque() || b.is_opaque() ? Type::OpaqueFloat : Type::Float);
}

Value repeat(Interpreter& in, const Value& sequence, std::int64_t times) {
  const Values once = in.elements(sequence);
  in.note(times, 0);
  if (!once.empty()) in.charge(std::clamp<std::int64_t>(times, 0, 1 << 30) * std::ssize(once) * 4);
  Values all;
  for (std::int64_t i = 0; i < times && !once.empty(); ++i) all.insert(all.end(), once.begin(), once.end());
  return in.sequence(sequence.type, std::move(all));
}

}  // namespace

Value unary(Interpreter& in, Operator op, const Value& operand) {
  if (op == Operator::Not) return Value::boolean(!in.truth(operand));
  if (operand.is_tensor()) return op == Operator::Neg ? run(in, Op::Neg, {operand}) : operand;
  if (!operand.is_number()) operand.mismatch("a number or a tensor");
  return arithmetic(in, Operator::Mul, operand, Value::whole(op == Operator::Neg ? -1 : 1));
}

Value binary(Interpreter& in, Operator op, const Value& a, const Value& b) {
  const auto is_operand = [](const Value& value) { return value.is_tensor() || value.is_number(); };
  if ((a.is_tensor() || b.is_tensor()) && is_operand(a) && is_operand(b) && op != Operator::Is &&
      op != Operator::IsNot) {
    return tensor_operator(in, op, a, b, false);
  }
  if (is_comparison(op)) return Value::boolean(compare(in, op, a, b));
  if (a.is_number() && b.is_number() && op != Operator::MatMul) return arithmetic(in, op, a, b);

  if (op == Operator::Add && a.is(Type::String) && b.is(Type::String))
    return concatenated(in, std::array{a, b});
  if (op == Operator::Mod && a.is(Type::String))
    return formatted(in, a, {"%d", "%s", "%i"}, b.is(Type::Tuple) ? in.elements(b) : Values{b});

  const auto joins = [](const Value& value) { return value.is(Type::List) || value.is(Type::Tuple); };
  if (op == Operator::Add && joins(a) && a.type == b.type) {
    Values all = in.elements(a);
    for (Value& value : in.elements(b)) all.push_back(std::move(value));
    return in.sequence(a.type, std::move(all));
  }
  if (op == Operator::Mul && joins(a) != joins(b))
    return repeat(in, joins(a) ? a : b, (joins(a) ? b : a).to_integer());
  bad_operands(op, a, b);
}

Value binary_in_place(Interpreter& in, Operator op, const Value& a, const Value& b) {
  // A tensor has no in-place `@=`: Python binds the name to a new one.
  if (a.is_tensor() && (b.is_tensor() || b.is_number()) && op != Operator::MatMul) {
    return tensor_operator(in, op, a, b, true);
  }
  if (!a.is(Type::List) && !a.is(Type::Deque)) return binary(in, op, a, b);
  if (op != Operator::Add)
    unsupported("'{}=' on a {} is not in the loop language", spelling(op), name_of(a.type));
  library().member("extend")->of(a.type)->call(in, {a, b}, {});
  return a;
}

}  // namespace leakloop::loop
