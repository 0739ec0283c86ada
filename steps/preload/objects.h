#pragma once

// Reads blocks as objects: what each is, and what it points to. This knows Python's objects and C++'s
// run-time type information, and no framework.

#include <algorithm>
#include <bit>
#include <span>
#include <string>
#include <vector>

#include "steps/preload/ledger.h"
#include "steps/preload/python.h"

namespace leakloop::preload {

inline Address word_at(Address address) { return *std::bit_cast<const Address*>(address); }

/// Some libraries keep flags in the highest byte of a pointer.
constexpr Address without_flags(Address word) { return word << 8U >> 8U; }
/// Pointers are looked for in this much of a block.
constexpr std::size_t kMaxScanned = 16U << 20U;

/// A loaded part of a program or a shared library.
struct Segment {
  Address start = 0, end = 0;
  Address base = 0;  ///< what is added to the addresses in its file
  std::string file;
  bool is_writable = false;
  bool is_thread_local = false;
};

struct Object {
  Address start = 0;
  std::size_t size = 0;
  PyObject* python = nullptr;  ///< set if it is a Python object, which may begin after `start`
};

struct Pointer {
  Address value;
  /// Whether it is known to be no counted reference, as a dict's stored hash or a weak reference's target.
  bool is_loose;
};

class Objects {
 public:
  /// `types` are all of Python's types, sorted. `plain_class` is any class that was written in Python.
  Objects(std::span<const Address> types, const PyTypeObject* plain_class);

  const std::vector<Segment>& segments() const { return segments_; }
  const Segment* segment_of(Address address) const;
  bool is_in_interpreter(Address address) const;

  Object read(Address start, std::size_t size) const;
  /// Whether it is a freed Python object that is kept for reuse, as frames are before 3.11. Its pointers are
  /// stale.
  bool is_dead(const Object& object) const;
  /// The demangled name of a C++ object's class and then those of its bases; or none, if it has no virtual
  /// table.
  std::vector<std::string> classes_of(const Object& object) const;
  /// Whether the object's type says exactly which Python objects it owns. Every word of any other object is
  /// taken for a reference.
  bool is_exact(const Object& object) const;
  /// Replaces the contents of `pointers`.
  void find_pointers(const Object& object, std::vector<Pointer>& pointers, bool with_loose = true) const;

 private:
  /// A buffer that is only partly filled may look like the object that had its memory before, and asking that
  /// for its references would crash. But a real object is untracked, or a neighbour in the collector's list
  /// points back to it.
  bool are_collectors_links(Address links) const;
  void add_classes(Address type_info, std::vector<std::string>& names) const;

  std::span<const Address> types_;
  const PyTypeObject* plain_class_;
  std::vector<Segment> segments_;
  Address interpreter_ = 0;  ///< the base of its segments
};

}  // namespace leakloop::preload
