#include "steps/preload/objects.h"

#include <cxxabi.h>
#include <link.h>

#include <cstring>
#include <filesystem>
#include <memory>

namespace leakloop::preload {
namespace {

/// Before a Python object stand the collector's two links, and before those two managed fields.
constexpr Address kLinksSize = 16, kManagedFieldsSize = 16;

int add_segments(dl_phdr_info* library, std::size_t /*size*/, void* all) {
  const std::string file = *library->dlpi_name != 0
                               ? library->dlpi_name
                               : std::filesystem::read_symlink("/proc/self/exe").string();
  for (const auto& header : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    const bool is_local = header.p_type == PT_TLS && library->dlpi_tls_data != nullptr;
    if (!is_local && (header.p_type != PT_LOAD || (header.p_flags & PF_R) == 0)) continue;
    const Address start =
        is_local ? std::bit_cast<Address>(library->dlpi_tls_data) : library->dlpi_addr + header.p_vaddr;
    static_cast<std::vector<Segment>*>(all)->push_back({start, start + header.p_memsz,
                                                        is_local ? start : library->dlpi_addr, file,
                                                        is_local || (header.p_flags & PF_W) != 0, is_local});
  }
  return 0;
}

}  // namespace

Objects::Objects(std::span<const Address> types, const PyTypeObject* plain_class)
    : types_(types), plain_class_(plain_class) {
  dl_iterate_phdr(add_segments, &segments_);
  std::ranges::sort(segments_, {}, &Segment::start);
  interpreter_ = segment_of(std::bit_cast<Address>(plain_class->tp_dealloc))->base;
}

const Segment* Objects::segment_of(Address address) const {
  const auto after = std::ranges::upper_bound(segments_, address, {}, &Segment::start);
  return after != segments_.begin() && address + sizeof(Address) <= after[-1].end ? &after[-1] : nullptr;
}

bool Objects::is_in_interpreter(Address address) const {
  const Segment* segment = segment_of(address);
  return segment != nullptr && segment->base == interpreter_;
}

bool Objects::are_collectors_links(Address links) const {
  constexpr Address kFlags = 3;
  const auto is_block = [](Address start) {
    return find_tag(start) != nullptr && *find_tag(start) != kNoBlock;
  };
  const auto links_back = [&](Address field, Address field_back) {
    const Address other = word_at(links + field) & ~kFlags;
    const bool is_readable =
        other % kLinksSize == 0 && (is_block(other) || is_block(other - kManagedFieldsSize));
    return (is_readable || segment_of(other + field_back) != nullptr) &&
           (word_at(other + field_back) & ~kFlags) == links;
  };
  return word_at(links) == 0 || links_back(0, sizeof(Address)) || links_back(sizeof(Address), 0);
}

Object Objects::read(Address start, std::size_t size) const {
  for (Address offset = 0; offset <= kLinksSize + kManagedFieldsSize && offset + sizeof(PyObject) <= size;
       offset += kLinksSize) {
    auto* object = std::bit_cast<PyObject*>(start + offset);
    // An array that holds a type has a pointer before it, where an object has a small count.
    if (object->ob_refcnt <= 0 || object->ob_refcnt > UINT32_MAX ||
        !std::ranges::binary_search(types_, std::bit_cast<Address>(object->ob_type)))
      continue;
    const unsigned long flags = object->ob_type->tp_flags;
    const bool has_links = (flags & kHasGc) != 0;
    if (offset ==
            (has_links ? kLinksSize : 0) + ((flags & kHasManagedFields) != 0 ? kManagedFieldsSize : 0) &&
        (!has_links || are_collectors_links(start + offset - kLinksSize)))
      return {start, size, object};
  }
  return {start, size};
}

bool Objects::is_dead(const Object& object) const {
  if (object.python != nullptr || object.size < kLinksSize + sizeof(PyObject)) return false;
  const auto* former = std::bit_cast<const PyObject*>(object.start + kLinksSize);
  return former->ob_refcnt == 0 &&
         std::ranges::binary_search(types_, std::bit_cast<Address>(former->ob_type));
}

std::vector<std::string> Objects::classes_of(const Object& object) const {
  std::vector<std::string> names;
  if (object.python != nullptr || object.size < sizeof(Address)) return names;
  // A virtual table is preceded by the offset of the whole object, and by a pointer to the type's
  // information.
  const Address table = word_at(object.start);
  if (table % sizeof(Address) == 0 && segment_of(table - 16) != nullptr && segment_of(table - 8) != nullptr &&
      word_at(table - 16) == 0)
    add_classes(word_at(table - 8), names);
  return names;
}

void Objects::add_classes(Address type_info, std::vector<std::string>& names) const {
  const auto name_of = [&](Address info) -> const char* {
    const bool is_readable = info % sizeof(Address) == 0 && segment_of(info) != nullptr &&
                             segment_of(info + 8) != nullptr && segment_of(word_at(info + 8)) != nullptr;
    return is_readable ? std::bit_cast<const char*>(word_at(info + 8)) : nullptr;
  };
  const char* name = name_of(type_info);
  if (name == nullptr || segment_of(word_at(type_info) - 8) == nullptr) return;
  // The information is itself an object, whose class says how it lists the bases.
  const char* kind = name_of(word_at(word_at(type_info) - 8));
  if (kind == nullptr || std::strncmp(kind, "N10__cxxabiv1", 13) != 0) return;
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(name + (*name == '*' ? 1 : 0), nullptr, nullptr, nullptr), std::free);
  names.emplace_back(demangled ? demangled.get() : name);
  if (std::strstr(kind, "__si_class") != nullptr) add_classes(word_at(type_info + 16), names);
  if (std::strstr(kind, "__vmi_class") == nullptr) return;
  const Address count = word_at(type_info + 16) >> 32U;
  for (Address base = 0; base < count; ++base) add_classes(word_at(type_info + 24 + 16 * base), names);
}

bool Objects::is_exact(const Object& object) const {
  if (object.python == nullptr) return false;
  const PyTypeObject* native = object.python->ob_type;
  if ((native->tp_flags & (kHasGc | kIsIntOrText)) == 0) return false;
  while (native->tp_dealloc == plain_class_->tp_dealloc) native = native->tp_base;
  // What another library's type reports to the collector is often less than it owns, which is why it leaks.
  return native == &PyTuple_Type || native == &PyList_Type || native == &PyDict_Type ||
         is_in_interpreter(std::bit_cast<Address>(native->tp_dealloc));
}

void Objects::find_pointers(const Object& object, std::vector<Pointer>& pointers, bool with_loose) const {
  pointers.clear();
  const bool is_traversed = is_exact(object);
  const auto python = std::bit_cast<Address>(object.python);
  const unsigned long flags = python != 0 ? object.python->ob_type->tp_flags : 0;
  if (is_traversed && (flags & kHasGc) != 0) {
    const visitproc add = [](PyObject* owned, void* all) {
      static_cast<std::vector<Pointer>*>(all)->push_back({std::bit_cast<Address>(owned), false});
      return 0;
    };
    object.python->ob_type->tp_traverse(object.python, add, &pointers);
  }
  if (is_traversed && !with_loose) return;
  // An `id` of an object, which registries use as a key.
  if (python != 0 && object.python->ob_type == &PyLong_Type)
    pointers.push_back({PyLong_AsUnsignedLongMask(object.python), true});
  std::size_t size = std::min(object.size, (flags & kIsIntOrText) != 0 ? std::size_t{80} : kMaxScanned);
  // What follows the fields of such an object is data, such as bytecode with its stale caches.
  if (python != 0 && (flags & (kHasGc | kIsIntOrText)) == 0)
    size = std::min(size, python - object.start + object.python->ob_type->tp_basicsize);
  for (Address at = object.start; at + sizeof(Address) <= object.start + size; at += sizeof(Address)) {
    const bool is_link = (flags & kHasGc) != 0 && at < python && at + kLinksSize >= python;
    const Address value = without_flags(word_at(at));
    if (!is_link && value > UINT16_MAX) pointers.push_back({value, is_traversed});
  }
}

}  // namespace leakloop::preload
