#include "properties/loop/library/dicts.h"

#include "properties/loop/library/protocols.h"

namespace leakloop::loop {
namespace {

std::variant<std::int64_t, std::string_view> key_of(const Value& key) {
  if (key.is_known_text()) return key.to_text();
  if (!key.is_integer())
    unsupported("in the loop language, a dict's keys are integers, or strings made of such");
  return key.integer;
}

void update(Interpreter& in, Dict& dict, const Value& source) {
  for (const Value& each : in.elements(source)) {
    const Values pair =
        source.is(Type::Dict) ? Values{each, source.as<Dict>().get(in, each)} : in.elements(each);
    if (pair.size() != 2) fail(ErrorKind::Value, "a dict is made of pairs, not of {} values", pair.size());
    dict.set(in, pair[0], pair[1]);
  }
}

void update(Call& c, Dict& dict, const Value& source) {
  if (!source.is(Type::Unbound)) update(c.in, dict, source);
  for (const Keyword& keyword : c.more_keywords)
    dict.set(c.in, Value::string(c.in.intern(fmt::format("'{}'", keyword.name))), keyword.value);
}

Value take(Call& c, const Value& key, const Value& otherwise) {
  auto& dict = c[0].as<Dict>();
  Value value = dict.get(c.in, key);
  if (value.is(Type::Unbound) && !otherwise.is(Type::Unbound)) return otherwise;
  dict.set(c.in, key, {});
  return value;
}

/// These give tuples, rather than views that follow the dict.
void add_listings(Library& library) {
  library.method({Type::Dict}, "keys", "self",
                 [](Call& c) { return c.in.sequence(Type::Tuple, c.in.elements(c[0])); });
  for (const bool with_keys : {false, true}) {
    library.method({Type::Dict}, with_keys ? "items" : "values", "self", [with_keys](Call& c) {
      Values listed = c.in.elements(c[0]);
      for (Value& each : listed) {
        const Value value = c[0].as<Dict>().get(c.in, each);
        each = with_keys ? c.in.sequence(Type::Tuple, {each, value}) : value;
      }
      return c.in.sequence(Type::Tuple, std::move(listed));
    });
  }
}

}  // namespace

void Dict::visit(HoldVisitor& visitor) {
  for (Entry& entry : entries_) visitor("entry", entry.slot.value, &entry.slot.stored);
}

std::uint64_t Dict::fingerprint() const {
  // As in a list, numbers that pile up do not change the shape.
  std::uint64_t hash = 0;
  for (const Entry& entry : entries_) {
    if (entry.slot.value.is_object() && entry.key.is(Type::String))
      hash = mix(hash, std::hash<std::string_view>()(entry.key.to_text()));
  }
  return hash;
}

Values Dict::keys(Interpreter& in) const {
  in.charge(size());
  Values keys;
  for (const Entry& entry : entries_) keys.push_back(entry.key);
  return keys;
}

Dict::Index::iterator Dict::find(Interpreter& in, const Index::key_type& key) {
  const auto above = index_.lower_bound(key);
  const bool is_there = above != index_.end() && above->first == key;
  in.note(is_there ? 0 : 1, 0);
  const auto note_gap = [&](Index::iterator neighbour) {
    if (key.index() == 0 && neighbour->first.index() == 0)
      in.note(std::get<0>(key), std::get<0>(neighbour->first));
  };
  // A key that is there may be at the end of a run of keys, so the ends of the dict count for it.
  if (above != index_.begin()) note_gap(is_there ? index_.begin() : std::prev(above));
  if (above != index_.end()) note_gap(is_there ? std::prev(index_.end()) : above);
  return is_there ? above : index_.end();
}

Value Dict::get(Interpreter& in, const Value& key) {
  key.decides();
  const auto found = find(in, key_of(key));
  return found == index_.end() ? Value() : found->second->slot.value;
}

void Dict::set(Interpreter& in, const Value& key, Value value) {
  const auto found = find(in, key_of(key));
  if (found == index_.end()) {
    if (value.is(Type::Unbound)) fail(ErrorKind::Key, "the dict has no such key");
    index_.emplace(key_of(key), entries_.insert(entries_.end(), {key, {std::move(value), heap().now}}));
    return;
  }
  key.decides();
  found->second->slot = {std::move(value), heap().now};
  if (!found->second->slot.value.is(Type::Unbound)) return;
  entries_.erase(found->second);
  index_.erase(found);
}

Value make_dict(Interpreter& in, const Value& source) {
  const Ref<Dict> dict = in.heap().make<Dict>();
  update(in, *dict, source);
  return {Type::Dict, dict};
}

void add_dicts(Library& library) {
  constexpr auto kDict = Type::Dict;
  for (const char* path : {"builtins.dict", "collections.OrderedDict"}) {
    library.function(path, "source=, **entries", [](Call& c) {
      const Ref<Dict> dict = c.in.heap().make<Dict>();
      update(c, *dict, c[0]);
      return Value(kDict, dict);
    });
  }
  add_listings(library);
  library.method({kDict}, "get", "self, key, default=", [](Call& c) {
    Value value = c[0].as<Dict>().get(c.in, c[1]);
    return !value.is(Type::Unbound) ? value : (c[2].is(Type::Unbound) ? Value::none() : c[2]);
  });
  library.mutator({kDict}, "setdefault", "self, key, default", [](Call& c) {
    auto& dict = c[0].as<Dict>();
    if (dict.get(c.in, c[1]).is(Type::Unbound)) dict.set(c.in, c[1], c[2]);
    return dict.get(c.in, c[1]);
  });
  library.mutator({kDict}, "update", "self, source=, **entries", [](Call& c) {
    update(c, c[0].as<Dict>(), c[1]);
    return Value::none();
  });
  library.mutator({kDict}, "pop", "self, key, default=", [](Call& c) { return take(c, c[1], c[2]); });
  library.mutator({kDict}, "popitem", "self, last=", [](Call& c) {
    if (!c.in.truth(c[0])) fail(ErrorKind::Key, "the dict is empty");
    const Value key = c[0].as<Dict>().key_at_end(c.flag(1, true));
    return c.in.sequence(Type::Tuple, {key, take(c, key, {})});
  });
  library.mutator({kDict}, "clear", "self", [](Call& c) {
    for (const Value& key : c.in.elements(c[0])) take(c, key, {});
    return Value::none();
  });
}

}  // namespace leakloop::loop
