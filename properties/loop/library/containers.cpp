// Tuples, lists and deques.

#include "properties/loop/library/dicts.h"
#include "properties/loop/library/protocols.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

void push(Interpreter& in, Sequence& sequence, const Value& value, bool front = false) {
  sequence.insert(front ? 0 : sequence.size(), value);
  if (sequence.capacity < 0) return;
  in.note(sequence.size(), sequence.capacity);
  if (sequence.size() > sequence.capacity) sequence.erase(front ? sequence.size() - 1 : 0);
}

Value pop(Interpreter& in, Sequence& sequence, const Value& index) {
  const std::int64_t at = resolve_index(in, index, sequence.size());
  Value value = sequence[at];
  if (at > 0) in.charge((sequence.size() - at) / 16);
  sequence.erase(at);
  return value;
}

Value make_deque(Call& c) {
  Value deque = c.in.sequence(Type::Deque, {});
  if (c.integer(1, 0) < 0) fail(ErrorKind::Value, "maxlen cannot be negative");
  deque.as<Sequence>().capacity = c.integer(1, -1);
  if (c[0].is(Type::Unbound)) return deque;
  for (const Value& value : c.in.elements(c[0])) push(c.in, deque.as<Sequence>(), value);
  return deque;
}

void replace_slice(Interpreter& in, Sequence& list, const Interval& slice, const Value& value) {
  if (slice.step != 1) unsupported("changing a list through a slice with a step is not in the loop language");
  const Values replacement = value.is(Type::Unbound) ? Values() : in.elements(value);
  Range range = resolve_slice(in, slice, list.size());
  in.charge((list.size() - range.start - range.count) * (std::ssize(replacement) + 1) / 16);
  list.erase(range.start, range.count);
  for (const Value& entry : replacement) list.insert(range.start++, entry);
}

}  // namespace

std::int64_t resolve_index(Interpreter& in, const Value& index, std::int64_t size) {
  const std::int64_t given = index.to_integer();
  in.note(given, 0);
  in.note(given, given < 0 ? -size : size);
  if (given < -size || given >= size)
    fail(ErrorKind::Index, "index {} is out of range for length {}", given, size);
  return given < 0 ? given + size : given;
}

Range resolve_slice(Interpreter& in, const Interval& slice, std::int64_t size) {
  const bool backwards = slice.step < 0;
  const std::int64_t lowest = backwards ? -1 : 0;
  const std::int64_t highest = lowest + size;
  const auto place = [&](const std::optional<std::int64_t>& bound, std::int64_t otherwise) {
    if (!bound) return otherwise;
    in.note(*bound, 0);
    in.note(*bound, *bound < 0 ? -size : size);
    return std::clamp(*bound < 0 ? *bound + size : *bound, lowest, highest);
  };
  const std::int64_t start = place(slice.start, backwards ? highest : lowest);
  const std::int64_t stop = place(slice.stop, backwards ? lowest : highest);
  in.note(start, stop);
  return {.start = start, .count = count_steps(start, stop, slice.step), .step = slice.step};
}

std::int64_t length_of(Interpreter& in, const Value& container) {
  if (container.is_sequence()) return container.as<Sequence>().size();
  if (container.is(Type::String)) unsupported("len of a str is not in the loop language");
  return container.is(Type::Dict) ? container.as<Dict>().size() : std::ssize(in.elements(container));
}

Value get_item(Interpreter& in, const Value& owner, const Value& index) {
  if (owner.is_tensor()) return index_tensor(in, owner, index);
  if (owner.is(Type::Layer)) {
    Value item = get_item(in, in.sequence(Type::Tuple, layers_in(owner)), index);
    if (!index.is(Type::Slice)) return item;
    return library().find("torch.nn.Sequential")->call(in, in.elements(item), {});
  }
  if (owner.is(Type::Dict)) {
    Value item = owner.as<Dict>().get(in, index);
    if (item.is(Type::Unbound)) fail(ErrorKind::Key, "the dict has no such key");
    return item;
  }
  if (owner.is(Type::String) || owner.is(Type::Range)) {
    unsupported("indexing a {} is not in the loop language", name_of(owner.type));
  }
  if (!owner.is_sequence()) owner.mismatch("something to index");
  const auto& sequence = owner.as<Sequence>();
  if (!index.is(Type::Slice) || owner.is(Type::Deque))
    return sequence[resolve_index(in, index, sequence.size())];
  const Range range = resolve_slice(in, index.as<Interval>(), sequence.size());
  in.charge(range.count);
  Values values;
  for (std::int64_t i = 0; i < range.count; ++i) values.push_back(sequence[range.start + i * range.step]);
  return in.sequence(owner.type, std::move(values));
}

void set_item(Interpreter& in, const Value& owner, const Value& index, const Value& value) {
  if (owner.is_tensor()) {
    assign_to_tensor(in, owner, index, value);
    return;
  }
  if (owner.is(Type::Dict)) return owner.as<Dict>().set(in, index, value);
  if (owner.is(Type::Layer)) unsupported("changing a Sequential is not in the loop language");
  if (!owner.is(Type::List) && !owner.is(Type::Deque)) owner.mismatch("a list, a deque or a tensor");
  auto& sequence = owner.as<Sequence>();
  if (index.is(Type::Slice) && owner.is(Type::List)) {
    replace_slice(in, sequence, index.as<Interval>(), value);
  } else if (value.is(Type::Unbound)) {
    pop(in, sequence, index);
  } else {
    sequence.set(resolve_index(in, index, sequence.size()), value);
  }
}

void add_containers(Library& library) {
  constexpr auto kList = Type::List;
  constexpr auto kDeque = Type::Deque;
  library.function("collections.deque", "iterable=, maxlen=", make_deque);
  for (const Type type : {kList, Type::Tuple}) {
    library.function("builtins." + std::string(name_of(type)), "iterable=", [type](Call& c) {
      return c.in.sequence(type, c[0].is(Type::Unbound) ? Values() : c.in.elements(c[0]));
    });
  }
  library.mutator({kList, kDeque}, "append", "self, value", [](Call& c) {
    push(c.in, c[0].as<Sequence>(), c[1]);
    return Value::none();
  });
  library.mutator({kDeque}, "appendleft", "self, value", [](Call& c) {
    push(c.in, c[0].as<Sequence>(), c[1], true);
    return Value::none();
  });
  library.mutator({kList, kDeque}, "extend", "self, values", [](Call& c) {
    for (const Value& value : c.in.elements(c[1])) push(c.in, c[0].as<Sequence>(), value);
    return Value::none();
  });
  library.mutator({kList, kDeque}, "clear", "self", [](Call& c) {
    c[0].as<Sequence>().erase(0, c[0].as<Sequence>().size());
    return Value::none();
  });
  library.mutator({kList}, "pop", "self, index=", [](Call& c) {
    return pop(c.in, c[0].as<Sequence>(), Value::whole(c.integer(1, -1)));
  });
  library.mutator({kDeque}, "pop", "self",
                  [](Call& c) { return pop(c.in, c[0].as<Sequence>(), Value::whole(-1)); });
  library.mutator({kDeque}, "popleft", "self",
                  [](Call& c) { return pop(c.in, c[0].as<Sequence>(), Value::whole(0)); });
}

}  // namespace leakloop::loop
