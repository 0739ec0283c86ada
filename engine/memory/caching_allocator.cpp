#include "engine/memory/caching_allocator.h"

#include <fmt/core.h>

#include <utility>

namespace leakloop::engine {
namespace {

constexpr std::int64_t kMiB = 1 << 20;
constexpr std::int64_t kBlockUnit = 512;
constexpr std::int64_t kSmallLimit = kMiB;

std::int64_t round_up(std::int64_t bytes, std::int64_t unit) { return (bytes + unit - 1) / unit * unit; }

std::int64_t segment_size(std::int64_t size) {
  if (size <= kSmallLimit) return 2 * kMiB;
  return size < 10 * kMiB ? 20 * kMiB : round_up(size, 2 * kMiB);
}

}  // namespace

bool CachingAllocator::BestFit::operator()(Handle a, Handle b) const {
  return std::tie(a->size, a->segment->age, a->offset) < std::tie(b->size, b->segment->age, b->offset);
}

CachingAllocator::~CachingAllocator() {
  for (const Segment& segment : segments_) {
    for (const Block& block : segment.blocks) {
      if (block.isolated != nullptr) device_.release_isolated(block.isolated);
    }
    device_.release(segment.memory, segment.size);
  }
}

CachingAllocator::Handle CachingAllocator::allocate(std::int64_t bytes) {
  const std::int64_t number = stats_.allocations++;
  if (number >= failing_.first && number < failing_.second) {
    throw OutOfMemory(fmt::format("out of memory: allocation {} was made to fail", number));
  }
  const std::int64_t size = round_up(bytes, kBlockUnit);
  const auto block = take_free_block(size, bytes);
  split(block, size);
  block->requested = bytes;
  stats_.requested.add(bytes);
  stats_.allocated.add(block->size);
  ++stats_.blocks;
  device_.set_accessible(block->data(), bytes, true);
  notify(Event::Kind::Allocate, block->data(), bytes);
  if (may_isolate_) isolate(block);
  return block;
}

void CachingAllocator::isolate(Handle block) {
  try {
    block->isolated = device_.isolate(block->requested);
    may_isolate_ = block->isolated != nullptr;
  } catch (const DeviceError&) {
    free(block);
    throw;
  }
}

void CachingAllocator::free(Handle block) {
  const std::int64_t bytes = std::exchange(block->requested, 0);
  const std::byte* address = block->data();
  if (block->isolated != nullptr) device_.release_isolated(std::exchange(block->isolated, nullptr));
  device_.set_accessible(block->data(), block->size, false);
  stats_.requested.add(-bytes);
  stats_.allocated.add(-block->size);
  --stats_.blocks;

  Segment& segment = *block->segment;
  if (!planted(Defect::NoCoalesce)) {
    if (block != segment.blocks.begin()) absorb(block, std::prev(block));
    if (std::next(block) != segment.blocks.end()) absorb(block, std::next(block));
  }
  add_free_block(block);
  notify(Event::Kind::Free, address, bytes);
}

void CachingAllocator::empty_cache() {
  for (auto segment = segments_.begin(); segment != segments_.end();) {
    const auto first = segment->blocks.begin();
    if (first->requested != 0 || first->size != segment->size) {
      ++segment;
      continue;
    }
    const std::byte* address = segment->memory;
    const std::int64_t size = segment->size;
    pool(segment->small).erase(first);
    device_.release(segment->memory, size);
    stats_.reserved.add(-size);
    segment = segments_.erase(segment);
    notify(Event::Kind::Release, address, size);
  }
  notify(Event::Kind::EmptyCache, nullptr, 0);
}

CachingAllocator::Handle CachingAllocator::take_free_block(std::int64_t size, std::int64_t requested) {
  const bool small = size <= kSmallLimit;
  Pool& candidates = pool(small);
  auto best = candidates.lower_bound(size);
  if (planted(Defect::CacheNeverReused) && !small && size < 10 * kMiB) best = candidates.end();
  if (best == candidates.end()) return reserve(size, requested);
  spare_entry_ = candidates.extract(best);
  return spare_entry_.value();
}

CachingAllocator::Handle CachingAllocator::reserve(std::int64_t size, std::int64_t requested) {
  notify(Event::Kind::Reserving, nullptr, requested);
  const std::int64_t bytes = segment_size(size);
  const auto ask = [&] {
    return bytes <= capacity_ - stats_.reserved.current ? device_.allocate(bytes) : nullptr;
  };
  std::byte* memory = ask();
  if (memory == nullptr) {
    empty_cache();
    memory = ask();
    if (planted(Defect::RetryRemainder)) remember_remainder(size);
  }
  if (memory == nullptr) {
    notify(Event::Kind::OutOfMemory, nullptr, requested);
    throw OutOfMemory(
        fmt::format("out of memory on {}: {} B more were asked for, with {} B live and {} B reserved",
                    device_.name(), requested, stats_.requested.current, stats_.reserved.current));
  }
  device_.set_accessible(memory, bytes, false);
  stats_.reserved.add(bytes);
  notify(Event::Kind::Reserve, memory, bytes);
  segments_.push_back({.memory = memory, .size = bytes, .age = next_age_++, .small = size <= kSmallLimit});
  Segment& segment = segments_.back();
  return segment.blocks.insert(segment.blocks.end(), {.segment = &segment, .size = bytes});
}

void CachingAllocator::split(Handle block, std::int64_t size) {
  Segment& segment = *block->segment;
  const std::int64_t rest = block->size - size;
  if (segment.small ? rest < kBlockUnit : rest <= kSmallLimit) return;
  block->size = size;
  const Block remainder{.segment = &segment, .offset = block->offset + size, .size = rest};
  add_free_block(segment.blocks.insert(std::next(block), remainder));
}

void CachingAllocator::add_free_block(Handle block) {
  Pool& free_blocks = pool(block->segment->small);
  if (spare_entry_.empty()) {
    free_blocks.insert(block);
  } else {
    spare_entry_.value() = block;
    free_blocks.insert(std::move(spare_entry_));
  }
}

void CachingAllocator::absorb(Handle block, Handle neighbour) {
  if (neighbour->requested != 0) return;
  if (planted(Defect::RetryRemainder) && meet_at_remainder(block, neighbour)) return;
  spare_entry_ = pool(block->segment->small).extract(neighbour);
  block->offset = std::min(block->offset, neighbour->offset);
  block->size += neighbour->size;
  block->segment->blocks.erase(neighbour);
}

LEAKLOOP_NO_HINTS void CachingAllocator::remember_remainder(std::int64_t size) {
  if (size > kMiB + kMiB / 2) remainder_ = {next_age_, size};
}

LEAKLOOP_NO_HINTS bool CachingAllocator::meet_at_remainder(Handle a, Handle b) const {
  return remainder_ == std::pair(a->segment->age, std::max(a->offset, b->offset));
}

}  // namespace leakloop::engine
