// Python's own functions.

#include <cmath>

#include "properties/loop/library/protocols.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

Value range(Call& c) {
  const bool has_start = !c[1].is(Type::Unbound);
  const std::int64_t start = has_start ? c[0].to_integer() : 0;
  const std::int64_t stop = c[has_start ? 1 : 0].to_integer();
  if (c.integer(2, 1) == 0) fail(ErrorKind::Value, "a range's step cannot be zero");
  c.in.note(start, stop);
  return {Type::Range, c.in.heap().make<Interval>(start, stop, c.integer(2, 1))};
}

Value length(Call& c) {
  if (c[0].is_tensor() && c[0].rank() > 0) return Value::whole(c[0].sizes()[0]);
  return Value::whole(length_of(c.in, c[0]));
}

Value to_float(Call& c) {
  if (c[0].is_tensor()) return Value::fraction(c.machine().item(c[0]), Type::OpaqueFloat);
  if (!c[0].is(Type::String))
    return Value::fraction(c[0].to_number(), c[0].is_opaque() ? Type::OpaqueFloat : Type::Float);
  const std::string text(c[0].to_text());
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0') fail(ErrorKind::Value, "'{}' is not a number", text);
  return Value::fraction(number);
}

Value to_int(Call& c) {
  if (c[0].is_integer()) return binary(c.in, Operator::Add, c[0], Value::whole(0));
  // Opaque even from a plain float, whose slow drift towards the next integer nothing watches.
  return Value::fraction(std::trunc(to_float(c).real), Type::OpaqueInt);
}

Value extreme(Call& c, Operator better) {
  const Values values = c.rest.size() == 1 ? c.in.elements(c.rest[0]) : c.rest;
  if (values.empty()) fail(ErrorKind::Value, "min or max of nothing");
  Value best = values[0];
  for (const Value& value : std::span(values).subspan(1)) {
    if (value.is_integer() && best.is_integer()) {
      if (binary(c.in, better, value, best).integer != 0) best = value;
    } else {
      const auto [low, high] = std::minmax({value.to_number(), best.to_number()});
      best = Value::fraction(better == Operator::Less ? low : high, Type::OpaqueFloat);
    }
  }
  return best;
}

Value zip(Interpreter& in, std::span<const Values> columns) {
  Values rows;
  const std::size_t count =
      columns.empty() ? 0 : std::ranges::min_element(columns, {}, &Values::size)->size();
  for (const Values& column : columns) in.note(std::ssize(column), static_cast<std::int64_t>(count));
  for (std::size_t i = 0; i < count; ++i) {
    Values row;
    for (const Values& column : columns) row.push_back(column[i]);
    rows.push_back(in.sequence(Type::Tuple, std::move(row)));
  }
  return in.sequence(Type::Tuple, std::move(rows));
}

}  // namespace

void add_python(Library& library) {
  library.function("builtins.print", "*values", [](Call&) { return Value::none(); }).only_displays = true;
  library.function("builtins.range", "start, stop=, step=", range);
  library.function("builtins.len", "value", length);
  library.function("builtins.float", "value", to_float);
  library.function("builtins.int", "value", to_int);
  library.function("builtins.min", "*values", [](Call& c) { return extreme(c, Operator::Less); });
  library.function("builtins.max", "*values", [](Call& c) { return extreme(c, Operator::Greater); });
  library.function("builtins.sum", "values, start=", [](Call& c) {
    Value total = c[1].is(Type::Unbound) ? Value::whole(0) : c[1];
    for (const Value& value : c.in.elements(c[0])) total = binary(c.in, Operator::Add, total, value);
    return total;
  });
  library.function("builtins.zip", "*columns", [](Call& c) {
    std::vector<Values> columns;
    columns.reserve(c.rest.size());
    for (const Value& column : c.rest) columns.push_back(c.in.elements(column));
    return zip(c.in, columns);
  });
  library.function("builtins.enumerate", "values", [](Call& c) {
    std::array<Values, 2> columns{Values(), c.in.elements(c[0])};
    while (columns[0].size() < columns[1].size()) columns[0].push_back(Value::whole(std::ssize(columns[0])));
    return zip(c.in, columns);
  });
}

}  // namespace leakloop::loop
