// Strings are followed only as far as keys and names need: those that are made of other strings and integers.

#include "properties/loop/library/protocols.h"

namespace leakloop::loop {

Value formatted(Interpreter& in, const Value& pattern, std::initializer_list<std::string_view> placeholders,
                std::span<const Value> fields) {
  static const std::string kUnknown = "f''";
  const auto is_known = [](const Value& field) { return field.is(Type::Int) || field.is_known_text(); };
  if (!pattern.is_known_text() || !std::ranges::all_of(fields, is_known)) return Value::string(kUnknown);

  std::string text;
  Hold doubt = pattern.hold;
  for (std::string_view rest = pattern.to_text(); !rest.empty();) {
    const auto* placeholder =
        std::ranges::find_if(placeholders, [&](auto each) { return rest.starts_with(each); });
    if (placeholder != placeholders.end() && !fields.empty()) {
      const Value& field = fields.front();
      text += field.is(Type::Int) ? std::to_string(field.integer) : std::string(field.to_text());
      if (field.hold) doubt = field.hold;
      fields = fields.subspan(1);
      rest.remove_prefix(placeholder->size());
    } else if (std::string_view("%{}\\'\"").find(rest.front()) == std::string_view::npos) {
      text += rest.front();
      rest.remove_prefix(1);
    } else {
      return Value::string(kUnknown);
    }
  }
  Value result = Value::string(fields.empty() ? in.intern(fmt::format("'{}'", text)) : kUnknown);
  // No gap says when a string that keeps changing will equal another.
  const std::uint64_t hash = std::hash<std::string>()(text);
  result.hold = in.doubts().note_product(in.site(), hash, hash);
  if (doubt) result.hold = doubt;
  return result;
}

Value concatenated(Interpreter& in, std::span<const Value> parts) {
  static const std::array<std::string, 2> kPatterns{"'{}'", "'{}{}'"};
  return formatted(in, Value::string(kPatterns[parts.size() - 1]), {"{}"}, parts);
}

void add_strings(Library& library) {
  library.function("builtins.str", "value", [](Call& c) { return concatenated(c.in, c.arguments); });
  library.method({Type::String}, "format", "self, *fields, **named",
                 [](Call& c) { return formatted(c.in, c[0], {"{}"}, c.rest); });
}

}  // namespace leakloop::loop
