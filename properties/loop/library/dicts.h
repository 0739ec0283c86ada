#pragma once

#include <list>
#include <map>
#include <variant>

#include "properties/loop/library/library.h"

namespace leakloop::loop {

/// A `dict` or an `OrderedDict`, whose keys are integers or strings.
class Dict final : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "dict"; }
  void visit(HoldVisitor& visitor) override;
  std::uint64_t fingerprint() const override;

  std::int64_t size() const { return std::ssize(entries_); }
  /// In the order in which they were added.
  Values keys(Interpreter& in) const;
  /// It is unbound if the key is missing.
  Value get(Interpreter& in, const Value& key);
  /// Storing an unbound value deletes the entry, and raises KeyError if there is none.
  void set(Interpreter& in, const Value& key, Value value);
  const Value& key_at_end(bool is_last) const { return (is_last ? entries_.back() : entries_.front()).key; }

 private:
  struct Entry {
    Value key;
    Slot slot;
  };
  using Index = std::map<std::variant<std::int64_t, std::string_view>, std::list<Entry>::iterator>;

  /// Notes how near the key is to its neighbours, because a counter may be about to reach one.
  Index::iterator find(Interpreter& in, const Index::key_type& key);

  std::list<Entry> entries_;
  Index index_;
};

/// From another dict, or from pairs.
Value make_dict(Interpreter& in, const Value& source);

}  // namespace leakloop::loop
