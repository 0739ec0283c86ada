// Counts the bytes of PyTorch's CPU tensors, by standing in front of its allocator. counters.py builds this
// against the PyTorch at hand, and calls it through ctypes.

#include <c10/core/CPUAllocator.h>
#include <pthread.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <unordered_map>

#if LEAKLOOP_CONST_ALLOCATE
#define LEAKLOOP_QUALIFIER const
#else
#define LEAKLOOP_QUALIFIER
#endif

namespace {

struct Block {
  std::int64_t bytes;
  std::int64_t allocations_before;
};

struct Books {
  std::mutex mutex;
  c10::Allocator* inner = c10::GetCPUAllocator();
  std::unordered_map<void*, Block> blocks;
  std::int64_t live = 0;
  std::int64_t peak = 0;
  std::int64_t allocations = 0;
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
      books().blocks.erase(found);
    }
  }
  books().inner->raw_deallocate(memory);
}

struct CountingAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) LEAKLOOP_QUALIFIER override {
    void* memory = books().inner->raw_allocate(bytes);
    if (memory != nullptr) {
      const std::lock_guard<std::mutex> lock(books().mutex);
      books().blocks[memory] = {static_cast<std::int64_t>(bytes), books().allocations};
      books().live += static_cast<std::int64_t>(bytes);
      books().peak = std::max(books().peak, books().live);
      ++books().allocations;
    }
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
                 [] { books().mutex.unlock(); });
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

bool leakloop_counts(void* memory) {
  const std::lock_guard<std::mutex> lock(books().mutex);
  return books().blocks.count(memory) > 0;  // NOLINT(*-container-contains): the user's compiler may lack it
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
