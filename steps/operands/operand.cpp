#include "steps/operands/operand.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace leakloop::steps {
namespace {

std::string text_of(Number number) { return fmt::format("{}{}", number.value, number.grows ? kGrowth : ""); }

std::string tuple_of(const Numbers& numbers) {
  std::vector<std::string> texts;
  for (const Number number : numbers) texts.push_back(text_of(number));
  return fmt::format("({}{})", fmt::join(texts, ", "), texts.size() == 1 ? "," : "");
}

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<Number> take_number(std::string_view& text) {
  Number number;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number.value);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  number.grows = take(text, kGrowth);
  return number;
}

std::optional<Number> number_at(const Numbers& numbers, int from_last) {
  if (from_last >= std::ssize(numbers)) return std::nullopt;
  return numbers[numbers.size() - 1 - from_last];
}

}  // namespace

bool Variation::grows() const { return numbers && std::ranges::any_of(*numbers, &Number::grows); }

void Operand::set_numbers(Variation& variation, Numbers numbers) const {
  variation.numbers = numbers == example ? std::nullopt : std::optional(std::move(numbers));
}

std::string Operand::print(const Variation& variation) const {
  if (is_integer()) return text_of(numbers_in(variation)[0]);
  std::string text = variation.numbers ? fmt::format(", {}={}", kShape, tuple_of(*variation.numbers)) : "";
  for (const auto& [trait, value] : variation.traits) text += fmt::format(", {}={}", trait, value);
  return text;
}

std::optional<Variation> Operand::read(std::string_view& text) const {
  Variation variation;
  if (is_integer()) {
    const std::optional<Number> value = take_number(text);
    if (!value) return std::nullopt;
    set_numbers(variation, {*value});
  } else if (take(text, fmt::format(", {}=(", kShape))) {
    Numbers sizes;
    while (const std::optional<Number> size = take_number(text)) {
      sizes.push_back(*size);
      if (!take(text, ", ")) take(text, ",");
    }
    if (!take(text, ")")) return std::nullopt;
    set_numbers(variation, std::move(sizes));
  }
  for (const auto& [trait, values] : traits) {
    for (const std::string& value : values) {
      std::string_view rest = text;
      if (!take(rest, fmt::format(", {}={}", trait, value)) || rest.find_first_of(",)") != 0) continue;
      variation.traits[trait] = value;
      text = rest;
      break;
    }
  }
  if (variation.numbers && !has_variable_numbers) return std::nullopt;
  return variation;
}

std::vector<std::string> Operand::differences(const Variation& variation) const {
  std::vector<std::string> words;
  if (variation.numbers) {
    words.push_back(is_integer() ? fmt::format("{} is {} instead of {}", name, print(variation), print({}))
                                 : fmt::format("{} has shape {} instead of {}", name,
                                               tuple_of(*variation.numbers), tuple_of(example)));
    if (variation.grows()) words.back() += ", which is new on each call";
  }
  for (const auto& [trait, value] : variation.traits)
    words.push_back(fmt::format("{} has {}={}", name, trait, value));
  return words;
}

std::vector<Slot> Arguments::slots() const {
  std::vector<Slot> slots;
  for (int operand = 0; operand < std::ssize(operands()); ++operand) {
    for (int from_last = 0; from_last < std::ssize(numbers(operand)); ++from_last) {
      if (operands()[operand].has_variable_numbers) slots.push_back({operand, from_last});
    }
  }
  return slots;
}

std::optional<Number> Arguments::at(Slot slot) const {
  return number_at(numbers(slot.operand), slot.from_last);
}

std::optional<Number> Arguments::example_at(Slot slot) const {
  return number_at(operands()[slot.operand].example, slot.from_last);
}

void Arguments::set(Slot slot, Number number) {
  Numbers changed = numbers(slot.operand);
  const Operand& operand = operands()[slot.operand];
  if (!at(slot) || (number.value < 0 && !operand.is_integer())) return;
  changed[changed.size() - 1 - slot.from_last] = number;
  operand.set_numbers(variations_[slot.operand], std::move(changed));
}

void Arguments::set_rank(int operand, std::size_t rank, std::int64_t size) {
  Numbers sizes = numbers(operand);
  while (sizes.size() > rank) sizes.erase(sizes.begin());
  sizes.insert(sizes.begin(), rank - sizes.size(), {size});
  operands()[operand].set_numbers(variations_[operand], std::move(sizes));
}

}  // namespace leakloop::steps
