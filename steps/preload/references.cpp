// Watches the reference counts of Python objects that live on anyway. A reference to one of them that is
// never released leaves no block behind.

#include <algorithm>
#include <span>
#include <vector>

#include "steps/preload/ledger.h"
#include "steps/preload/python.h"

namespace leakloop::preload {
namespace {

struct Count {
  const PyObject* object;
  std::int32_t value;
  std::int32_t rises = 0;  ///< at how many readings in a row

  /// Returns whether it has risen.
  bool read() {
    const auto now = static_cast<std::int32_t>(object->ob_refcnt);
    // A page that is only read is still shared with the parent.
    if (now != value || rises != 0) *this = {object, now, now > value ? rises + 1 : 0};
    return rises > 0;
  }
};
std::vector<Count> reference_counts;
std::vector<std::size_t> rising;

}  // namespace

/// The caller keeps the objects alive.
extern "C" void leakloop_watch_references(const PyObject* const* objects, std::size_t count) {
  const Unseen unseen;
  for (const PyObject* object : std::span(objects, count))
    reference_counts.push_back({object, static_cast<std::int32_t>(object->ob_refcnt)});
}

/// Reads all counts, or only those that rose at the last reading. Returns the most readings in a row at which
/// one has risen, and gives the number of its object.
extern "C" int leakloop_read_references(int reads_all, std::size_t* number) {
  const Unseen unseen;
  if (reads_all != 0) {
    rising.clear();
    for (std::size_t index = 0; index < reference_counts.size(); ++index) {
      if (reference_counts[index].read()) rising.push_back(index);
    }
  } else {
    std::erase_if(rising, [](std::size_t index) { return !reference_counts[index].read(); });
  }
  if (rising.empty()) return 0;
  *number = std::ranges::max(rising, {}, [](std::size_t index) { return reference_counts[index].rises; });
  return reference_counts[*number].rises;
}

}  // namespace leakloop::preload
