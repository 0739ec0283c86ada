// Counts the bytes of PyTorch's CPU tensors, by standing in front of its allocator. counters.py builds this
// against the PyTorch at hand, and calls it through ctypes.

#include <c10/core/CPUAllocator.h>
#include <pthread.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <vector>

#if LEAKLOOP_CONST_ALLOCATE
#define LEAKLOOP_QUALIFIER const
#else
#define LEAKLOOP_QUALIFIER
#endif

namespace {

/// counters.py has the same fields.
struct Block {
  std::int64_t address;
  std::int64_t bytes;
  std::int64_t allocations_before;
  std::int64_t phase;
  std::int64_t site;  ///< what the listener has said of it, or -1
};

/// Hears of an allocation in Python, and returns a number for the line that makes it.
using Listener = std::int64_t (*)(bool is_peak);

/// Note [The peak's blocks]
/// The blocks that were alive at the peak are those older than it that still are, and those freed since. A
/// call into Python is slow, so the listener hears only of the first few thousand allocations and new peaks,
/// and later of peaks that are clearly higher.
constexpr std::int64_t kAllocationsHeard = 4000;
constexpr std::int64_t kAllocationsHeardAfterRise = 500;
constexpr std::int64_t kExactPeaks = 2000;

struct Books {
  std::mutex mutex;
  c10::Allocator* inner = c10::GetCPUAllocator();
  std::unordered_map<void*, Block> blocks;
  std::int64_t live = 0;
  std::int64_t peak = 0;  ///< since the last reading
  std::int64_t allocations = 0;
  std::int64_t phase = 0;

  Listener listener = nullptr;
  pthread_t listening_thread{};
  std::int64_t allocations_to_hear = 0;
  std::int64_t peaks_heard = 0;
  std::int64_t noted_peak = 0;
  std::int64_t allocations_at_peak = 0;
  std::vector<Block> freed_since_peak;

  void note_peak() {
    if (live > noted_peak + noted_peak / 10)
      allocations_to_hear = std::max(allocations_to_hear, kAllocationsHeardAfterRise);
    noted_peak = live;
    allocations_at_peak = allocations;
    freed_since_peak.clear();
    ++peaks_heard;
  }
  bool is_new_peak() const { return live > noted_peak + (peaks_heard < kExactPeaks ? 0 : noted_peak / 50); }
  bool is_listening() const {
    return listener != nullptr && pthread_equal(pthread_self(), listening_thread) != 0;
  }
};

/// Never destroyed: tensors are freed until the very end of the process.
Books& books() {
  static auto* const instance = new Books;
  return *instance;
}

void release(void* memory) {
  {
    const std::lock_guard<std::mutex> lock(books().mutex);
    const auto found = books().blocks.find(memory);
    if (found != books().blocks.end()) {
      books().live -= found->second.bytes;
      if (found->second.allocations_before < books().allocations_at_peak)
        books().freed_since_peak.push_back(found->second);
      books().blocks.erase(found);
    }
  }
  books().inner->raw_deallocate(memory);
}

/// The listener takes Python's lock, so ours must not be held meanwhile.
void enter(void* memory, std::int64_t bytes) {
  Books& all = books();
  std::unique_lock<std::mutex> lock(all.mutex);
  all.blocks[memory] = {reinterpret_cast<std::intptr_t>(memory), bytes, all.allocations++, all.phase, -1};
  all.live += bytes;
  all.peak = std::max(all.peak, all.live);
  if (all.listener == nullptr) return;
  const bool is_peak = all.is_new_peak();
  if (is_peak) all.note_peak();
  // A block that is small beside the peak is never among its largest.
  if (!is_peak && (bytes < all.noted_peak / 256 || all.allocations_to_hear-- <= 0)) return;
  const Listener listener = all.is_listening() ? all.listener : nullptr;
  lock.unlock();
  const std::int64_t site = listener != nullptr ? listener(is_peak) : -1;
  lock.lock();
  const auto found = all.blocks.find(memory);
  if (found != all.blocks.end()) found->second.site = site;
}

struct CountingAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) LEAKLOOP_QUALIFIER override {
    void* memory = nullptr;
    try {
      memory = books().inner->raw_allocate(bytes);
    } catch (...) {
      // What is alive when memory runs out matters more than any earlier peak.
      const std::lock_guard<std::mutex> lock(books().mutex);
      if (books().listener != nullptr) books().note_peak();
      throw;
    }
    if (memory != nullptr) enter(memory, static_cast<std::int64_t>(bytes));
    return {memory, memory, &release, c10::Device(c10::DeviceType::CPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return &release; }
  // NOLINTNEXTLINE(*-override): older releases have no such method
  void copy_data(void* to, const void* from, std::size_t bytes) const { std::memcpy(to, from, bytes); }
};

}  // namespace

extern "C" {

c10::Allocator* leakloop_install() {
  books();
  pthread_atfork([] { books().mutex.lock(); }, [] { books().mutex.unlock(); },
                 [] {
                   books().listener = nullptr;
                   books().allocations_at_peak = 0;
                   books().mutex.unlock();
                 });
  c10::SetCPUAllocator(new CountingAllocator, UINT8_MAX);
  return c10::GetCPUAllocator();
}

/// Gives the live bytes and blocks, the peak since the last reading, and the allocations so far.
void leakloop_read(std::int64_t* figures) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  figures[0] = books().live;
  figures[1] = static_cast<std::int64_t>(books().blocks.size());
  figures[2] = books().peak;
  figures[3] = books().allocations;
  books().peak = books().live;
}

/// From now on, what is alive counts for nothing, and neither does freeing it.
void leakloop_forget() {
  const std::lock_guard<std::mutex> lock(books().mutex);
  books().blocks.clear();
  books().live = books().peak = 0;
}

/// From now on the peak's blocks are kept, and the listener hears of this thread's allocations. Null ends
/// that.
void leakloop_listen(Listener listener) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  books().listener = listener;
  books().listening_thread = pthread_self();
  books().allocations_to_hear = kAllocationsHeard;
  books().peaks_heard = books().noted_peak = books().allocations_at_peak = 0;
  books().freed_since_peak.clear();
}

void leakloop_set_phase(std::int64_t phase) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  books().phase = phase;
}

/// Gives the largest blocks of the peak, and returns their number. `rest` gets the others' bytes for each
/// phase.
std::int64_t leakloop_peak_blocks(Block* largest, std::int64_t capacity, std::int64_t* rest) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  std::vector<Block> all = books().freed_since_peak;
  for (const auto& entry : books().blocks) {
    if (entry.second.allocations_before < books().allocations_at_peak) all.push_back(entry.second);
  }
  const auto end = all.begin() + std::min(capacity, static_cast<std::int64_t>(all.size()));
  std::partial_sort(all.begin(), end, all.end(), [](const Block& a, const Block& b) {
    return a.bytes != b.bytes ? a.bytes > b.bytes : a.allocations_before < b.allocations_before;
  });
  for (auto block = end; block != all.end(); ++block) rest[block->phase] += block->bytes;
  return std::copy(all.begin(), end, largest) - largest;
}

/// The number of the allocation that is alive at that address, or -1.
std::int64_t leakloop_allocation_at(void* memory) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  const auto found = books().blocks.find(memory);
  return found != books().blocks.end() ? found->second.allocations_before : -1;
}

std::int64_t leakloop_mark() {
  const std::lock_guard<std::mutex> lock(books().mutex);
  return books().allocations;
}

/// The live bytes that were allocated between two marks.
std::int64_t leakloop_surviving(std::int64_t first, std::int64_t last) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  std::int64_t bytes = 0;
  for (const auto& entry : books().blocks) {
    const Block& block = entry.second;
    if (block.allocations_before >= first && block.allocations_before < last) bytes += block.bytes;
  }
  return bytes;
}
}
