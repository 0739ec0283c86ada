#include "properties/loop/value.h"

#include <limits>

namespace leakloop::loop {
namespace {

bool reaches_nothing(const Value& value) { return !value.hold || value.hold.object()->is_inert(); }

}  // namespace

std::string_view name_of(Type type) {
  constexpr std::array<std::string_view, kTypeCount> kNames{
      "nothing",  "None",     "bool",    "int",    "float", "int",       "float",           "str",
      "ellipsis", "dtype",    "builtin", "tensor", "tuple", "list",      "deque",           "range",
      "slice",    "function", "class",   "ctx",    "layer", "optimizer", "context manager", "hook handle",
      "dict",     "super"};
  return kNames[static_cast<std::size_t>(type)];
}

void Value::mismatch(std::string_view expected) const {
  fail(ErrorKind::Type, "expected {}, got {}", expected, name_of(type));
}

double Value::to_number() const {
  if (is_tensor()) unsupported("a tensor in place of a Python number is not in the loop language");
  if (!is_number()) mismatch("a number");
  return is_integer() ? static_cast<double>(integer) : real;
}

std::int64_t Value::to_integer() const {
  if (is_tensor() || is(Type::OpaqueInt)) {
    unsupported("sizes, indices and conditions cannot depend on a tensor's value, a float or a huge integer");
  }
  if (!is_integer()) mismatch("an integer");
  decides();
  return integer;
}

std::string_view Value::to_text() const {
  if (!is(Type::String)) mismatch("a string");
  const std::size_t start = literal->find_first_of("'\"") + 1;
  return std::string_view(*literal).substr(start, literal->size() - start - 1);
}

const Value& Value::to_tensor() const {
  if (!is_tensor()) mismatch("a tensor");
  return *this;
}

Sequence::Sequence(Heap& heap, Type type, Values values)
    : Object(heap), type_(type), inert_(type == Type::Tuple && std::ranges::all_of(values, reaches_nothing)) {
  slots_.reserve(values.size());
  for (Value& value : values) slots_.push_back({std::move(value), heap.now});
}

void Sequence::visit(HoldVisitor& visitor) {
  for (Slot& slot : slots_) visitor("entry", slot.value, &slot.stored);
}

std::uint64_t Sequence::fingerprint() const {
  // Places count from the nearer end: an entry that moves through a queue changes the shape, and numbers
  // that pile up beside an entry do not.
  std::uint64_t hash = 0;
  for (std::int64_t i = 0; i < size(); ++i) {
    if (!reaches_nothing((*this)[i])) hash = mix(hash, 2 * i < size() ? i + 1 : i - size());
  }
  return hash;
}

Values Sequence::values() const {
  Values all;
  all.reserve(size());
  for (std::int64_t i = 0; i < size(); ++i) all.push_back((*this)[i]);
  return all;
}

void Sequence::insert(std::int64_t i, Value value) {
  if (i == 0 && first_ == 0 && size() > 0) {  // make room at the front for many more
    first_ = size();
    slots_.insert(slots_.begin(), first_, Slot{});
  }
  if (i == 0 && first_ > 0) {
    slots_[--first_] = {std::move(value), heap().now};
  } else {
    slots_.insert(slots_.begin() + first_ + i, {std::move(value), heap().now});
  }
}

void Sequence::erase(std::int64_t i, std::int64_t count) {
  const auto from = slots_.begin() + first_ + i;
  if (i > 0) {
    slots_.erase(from, from + count);
    return;
  }
  std::fill_n(from, count, Slot{});
  first_ += count;
  if (first_ > 2 * size()) slots_.erase(slots_.begin(), slots_.begin() + std::exchange(first_, 0));
}

void Record::visit(HoldVisitor& visitor) {
  for (auto& [name, slot] : fields) visitor(name, slot.value, &slot.stored);
}

std::uint64_t Record::fingerprint() const {
  std::uint64_t hash = 0;
  for (const auto& [name, slot] : fields) hash = mix(hash, static_cast<std::uint64_t>(slot.value.type));
  return hash;
}

Value Record::get(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &decltype(fields)::value_type::first);
  return found == fields.end() ? Value() : found->second.value;
}

void Record::set(std::string_view name, Value value) {
  const auto found = std::ranges::find(fields, name, &decltype(fields)::value_type::first);
  if (found == fields.end()) {
    add(name, std::move(value));
  } else {
    found->second = {std::move(value), heap().now};
  }
}

std::int64_t count_steps(std::int64_t start, std::int64_t stop, std::int64_t step) {
  if (step > 0 ? start >= stop : start <= stop) return 0;
  const auto distance = [](std::uint64_t from, std::uint64_t to, bool rising) {
    return rising ? to - from : from - to;
  };
  const std::uint64_t count = (distance(start, stop, step > 0) - 1) / distance(0, step, step > 0) + 1;
  return static_cast<std::int64_t>(std::min<std::uint64_t>(count, std::numeric_limits<std::int64_t>::max()));
}

}  // namespace leakloop::loop
