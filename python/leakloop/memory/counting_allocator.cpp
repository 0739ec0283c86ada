// Counts the blocks of PyTorch's tensors, by standing in front of its allocators. native.py builds this
// against the PyTorch at hand, and counters.py calls it through ctypes.

#include <c10/core/CPUAllocator.h>

#include <cstdlib>
#include <cstring>

#include "blocks.h"

#if LEAKLOOP_CONST_ALLOCATE
#define LEAKLOOP_QUALIFIER const
#else
#define LEAKLOOP_QUALIFIER
#endif

using namespace leakloop::blocks;

namespace {

c10::Allocator* inner = nullptr;

void release(void* memory) {
  {
    const std::lock_guard<std::mutex> lock(books().mutex);
    books().remove(memory);
  }
  inner->raw_deallocate(memory);
}

struct CountingAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t size) LEAKLOOP_QUALIFIER override {
    void* memory = nullptr;
    try {
      memory = inner->raw_allocate(size);
    } catch (...) {
      books().note_failure(kCpu);
      throw;
    }
    if (memory != nullptr) {
      const auto bytes = static_cast<std::int64_t>(size);
      std::unique_lock<std::mutex> lock(books().mutex);
      books().enter(memory, bytes, kCpu, books().on(kCpu).live + bytes);
      books().announce(memory, lock);
    }
    return {memory, memory, &release, c10::Device(c10::DeviceType::CPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return &release; }
  // NOLINTNEXTLINE(*-override): older releases have no such method
  void copy_data(void* to, const void* from, std::size_t bytes) const { std::memcpy(to, from, bytes); }
};

/// Takes the place of a PyTorch's own allocator where that is mimalloc, as it is on aarch64.
struct HeapAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t size) LEAKLOOP_QUALIFIER override {
    constexpr std::size_t kAlignment = 64;
    void* memory = nullptr;
    TORCH_CHECK(size == 0 || posix_memalign(&memory, kAlignment, size) == 0, "can't allocate memory: ", size,
                " bytes");
    c10::profiledCPUMemoryReporter().New(memory, size);
    return {memory, memory, &give_back, c10::Device(c10::DeviceType::CPU)};
  }
  static void give_back(void* memory) {
    c10::profiledCPUMemoryReporter().Delete(memory);
    std::free(memory);
  }
  c10::DeleterFnPtr raw_deleter() const override { return &give_back; }
  // NOLINTNEXTLINE(*-override): older releases have no such method
  void copy_data(void* to, const void* from, std::size_t bytes) const { std::memcpy(to, from, bytes); }
};

}  // namespace

extern "C" {

/// With `from_heap`, tensors come from `malloc` whatever PyTorch itself would use.
c10::Allocator* leakloop_install(bool from_heap) {
  books();
  inner = from_heap ? new HeapAllocator : c10::GetCPUAllocator();
  pthread_atfork([] { books().mutex.lock(); }, [] { books().mutex.unlock(); },
                 [] {
                   books().listener = nullptr;
                   books().peak.allocations = 0;
                   books().mutex.unlock();
                 });
  c10::SetCPUAllocator(new CountingAllocator, UINT8_MAX);
  return c10::GetCPUAllocator();
}

void leakloop_read(std::int64_t device, Totals* totals) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  *totals = books().on(device);
  books().on(device).peak = totals->live;
}

/// From now on, what is alive on the cpu counts for nothing, and neither does freeing it.
void leakloop_forget() {
  const std::lock_guard<std::mutex> lock(books().mutex);
  auto& blocks = books().blocks.all();
  for (auto each = blocks.begin(); each != blocks.end();)
    each = each->second.device == kCpu ? blocks.erase(each) : std::next(each);
  books().on(kCpu) = {0, 0, 0, books().on(kCpu).allocations};
}

/// From now on the peak's blocks are kept, and the listener hears of this thread's allocations. Null ends
/// that.
void leakloop_listen(Listener listener) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  books().listener = listener;
  books().listening_thread = pthread_self();
  books().allocations_to_hear = kAllocationsHeard;
  books().peaks_heard = 0;
  books().peak = {};
}

void leakloop_set_phase(std::int64_t phase) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  books().phase = phase;
}

/// Gives the peak's device and its bytes.
void leakloop_peak(std::int64_t* figures) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  figures[0] = books().peak.device;
  figures[1] = books().peak.bytes;
}

/// Gives the largest blocks of the peak, and returns their number. `rest` gets the others' bytes for each
/// phase.
std::int64_t leakloop_peak_blocks(Block* largest, std::int64_t capacity, std::int64_t* rest) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  std::vector<Block> all = books().peak.freed_since;
  for (const auto& entry : books().blocks.all()) {
    if (books().was_at_peak(entry.second)) all.push_back(entry.second);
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
  const Block* found = books().blocks.find(memory);
  return found != nullptr ? found->allocations_before : -1;
}

std::int64_t leakloop_mark() {
  const std::lock_guard<std::mutex> lock(books().mutex);
  return books().allocations;
}

/// The live bytes that were allocated between two marks.
std::int64_t leakloop_surviving(std::int64_t first, std::int64_t last) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  std::int64_t bytes = 0;
  for (const auto& entry : books().blocks.all()) {
    const Block& block = entry.second;
    if (block.allocations_before >= first && block.allocations_before < last)
      bytes += block.bytes - block.rounding;
  }
  return bytes;
}
}
