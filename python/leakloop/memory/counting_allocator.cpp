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
    const std::lock_guard<std::mutex> lock(stats().mutex);
    stats().remove(memory);
  }
  inner->raw_deallocate(memory);
}

struct CountingAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t size) LEAKLOOP_QUALIFIER override {
    void* memory = nullptr;
    try {
      memory = inner->raw_allocate(size);
    } catch (...) {
      stats().note_failure(kCpu);
      throw;
    }
    if (memory != nullptr) {
      const auto bytes = static_cast<std::int64_t>(size);
      std::unique_lock<std::mutex> lock(stats().mutex);
      stats().enter(memory, bytes, kCpu, stats().on(kCpu).live + bytes);
      stats().announce(memory, lock);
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
  stats();
  inner = from_heap ? new HeapAllocator : c10::GetCPUAllocator();
  pthread_atfork([] { stats().mutex.lock(); }, [] { stats().mutex.unlock(); },
                 [] {
                   stats().listener = nullptr;
                   stats().peak.allocations = 0;
                   stats().mutex.unlock();
                 });
  c10::SetCPUAllocator(new CountingAllocator, UINT8_MAX);
  return c10::GetCPUAllocator();
}

void leakloop_read(std::int64_t device, Totals* totals) {
  const std::lock_guard<std::mutex> lock(stats().mutex);
  *totals = stats().on(device);
  stats().on(device).peak = totals->live;
}

/// From now on, what is alive on the cpu counts for nothing, and neither does freeing it.
void leakloop_forget() {
  const std::lock_guard<std::mutex> lock(stats().mutex);
  auto& blocks = stats().blocks.all();
  for (auto each = blocks.begin(); each != blocks.end();)
    each = each->second.device == kCpu ? blocks.erase(each) : std::next(each);
  stats().on(kCpu) = {0, 0, 0, stats().on(kCpu).allocations};
}

/// From now on the peak's blocks are kept, and the listener hears of this thread's allocations. Null ends
/// that.
void leakloop_listen(Listener listener) {
  const std::lock_guard<std::mutex> lock(stats().mutex);
  stats().listener = listener;
  stats().listening_thread = pthread_self();
  stats().allocations_to_hear = kAllocationsHeard;
  stats().peaks_heard = 0;
  stats().peak = {};
}

void leakloop_set_phase(std::int64_t phase) {
  const std::lock_guard<std::mutex> lock(stats().mutex);
  stats().phase = phase;
}

/// Gives the peak's device and its bytes.
void leakloop_peak(std::int64_t* figures) {
  const std::lock_guard<std::mutex> lock(stats().mutex);
  figures[0] = stats().peak.device;
  figures[1] = stats().peak.bytes;
}

/// Gives the largest blocks of the peak, and returns their number. `rest` gets the others' bytes for each
/// phase.
std::int64_t leakloop_peak_blocks(Block* largest, std::int64_t capacity, std::int64_t* rest) {
  const std::lock_guard<std::mutex> lock(stats().mutex);
  std::vector<Block> all = stats().peak.freed_since;
  for (const auto& entry : stats().blocks.all()) {
    if (stats().was_at_peak(entry.second)) all.push_back(entry.second);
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
  const std::lock_guard<std::mutex> lock(stats().mutex);
  const Block* found = stats().blocks.find(memory);
  return found != nullptr ? found->allocations_before : -1;
}

std::int64_t leakloop_mark() {
  const std::lock_guard<std::mutex> lock(stats().mutex);
  return stats().allocations;
}

/// The live bytes that were allocated between two marks.
std::int64_t leakloop_surviving(std::int64_t first, std::int64_t last) {
  const std::lock_guard<std::mutex> lock(stats().mutex);
  std::int64_t bytes = 0;
  for (const auto& entry : stats().blocks.all()) {
    const Block& block = entry.second;
    if (block.allocations_before >= first && block.allocations_before < last)
      bytes += block.bytes - block.rounding;
  }
  return bytes;
}
}
