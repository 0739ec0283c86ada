// Counts the blocks of the whole heap, by standing in front of glibc's allocator. A Python that runs closed
// steps is started with this library in LD_PRELOAD, and with PYTHONMALLOC=malloc so that its objects count
// too.

#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cstdint>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);
void* __libc_valloc(std::size_t);
void* __libc_pvalloc(std::size_t);
void __libc_free(void*);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace {

std::atomic<std::int64_t> blocks_made, blocks_freed, live_bytes;

void* counted(void* block) {
  if (block == nullptr) return nullptr;
  blocks_made.fetch_add(1, std::memory_order_relaxed);
  live_bytes.fetch_add(static_cast<std::int64_t>(malloc_usable_size(block)), std::memory_order_relaxed);
  return block;
}

void count_freeing(std::size_t bytes) {
  blocks_freed.fetch_add(1, std::memory_order_relaxed);
  live_bytes.fetch_sub(static_cast<std::int64_t>(bytes), std::memory_order_relaxed);
}

}  // namespace

extern "C" {

void* malloc(std::size_t size) noexcept { return counted(__libc_malloc(size)); }
void* calloc(std::size_t count, std::size_t size) noexcept { return counted(__libc_calloc(count, size)); }
void* valloc(std::size_t size) noexcept { return counted(__libc_valloc(size)); }
void* pvalloc(std::size_t size) noexcept { return counted(__libc_pvalloc(size)); }

void* memalign(std::size_t alignment, std::size_t size) noexcept {
  return counted(__libc_memalign(alignment, size));
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept { return memalign(alignment, size); }

int posix_memalign(void** result, std::size_t alignment, std::size_t size) noexcept {
  if (alignment < sizeof(void*) || (alignment & (alignment - 1)) != 0) return EINVAL;
  void* block = memalign(alignment, size);
  if (block == nullptr) return ENOMEM;
  *result = block;
  return 0;
}

void* realloc(void* block, std::size_t size) noexcept {
  const std::size_t old_size = malloc_usable_size(block);
  const bool existed = block != nullptr;
  void* moved = __libc_realloc(block, size);
  if (existed && (moved != nullptr || size == 0)) count_freeing(old_size);
  return counted(moved);
}

void free(void* block) noexcept {
  if (block != nullptr) count_freeing(malloc_usable_size(block));
  __libc_free(block);
}

/// Gives the live blocks, their bytes, and how many blocks have ever been allocated.
void leakloop_read_heap(std::int64_t* figures) {
  figures[0] = blocks_made - blocks_freed;
  figures[1] = live_bytes;
  figures[2] = blocks_made;
}
}
