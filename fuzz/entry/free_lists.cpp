// Checking a loop makes and drops thousands of small objects. The programs that check loops therefore replace
// `operator new`, and keep freed blocks in a list for each size. No library has this file, and no sanitized
// program.

#include <array>
#include <cstdlib>
#include <new>
#include <utility>

namespace {

constexpr std::size_t kGranule = 16, kMaxSize = 512;
/// A full list gives further blocks back, so that their memory can serve other sizes.
constexpr int kMaxLength = 64;

struct Block {
  Block* next;
};
struct FreeList {
  Block* first = nullptr;
  int length = 0;
};
thread_local std::array<FreeList, kMaxSize / kGranule + 1> free_lists;

/// Every block comes from `malloc`, so one whose size is not known can be given to `free`.
void* allocate(std::size_t size) {
  if (size > kMaxSize) return std::malloc(size);
  const std::size_t granules = (size + kGranule - 1) / kGranule;
  FreeList& list = free_lists[granules];
  if (list.first == nullptr) return std::malloc(granules == 0 ? kGranule : granules * kGranule);
  --list.length;
  return std::exchange(list.first, list.first->next);
}

}  // namespace

void* operator new(std::size_t size) {
  if (void* block = allocate(size)) return block;
  throw std::bad_alloc();
}

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return allocate(size); }

void operator delete(void* block) noexcept { std::free(block); }

void operator delete(void* block, std::size_t size) noexcept {
  if (block == nullptr || size > kMaxSize) return std::free(block);
  FreeList& list = free_lists[(size + kGranule - 1) / kGranule];
  if (list.length == kMaxLength) return std::free(block);
  ++list.length;
  list.first = new (block) Block{list.first};
}
