#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <list>
#include <set>
#include <vector>

#include "engine/core/defects.h"
#include "engine/devices/device.h"

namespace leakloop::engine {

struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Gauge {
  std::int64_t current = 0;
  std::int64_t peak = 0;

  void add(std::int64_t amount) {
    current += amount;
    peak = std::max(peak, current);
  }
};

struct MemoryStats {
  Gauge requested;  ///< what callers asked for
  Gauge allocated;  ///< whole blocks
  Gauge reserved;   ///< whole segments
  std::int64_t blocks = 0;
  std::int64_t allocations = 0;  ///< attempts so far
};

/// Keeps freed device memory for reuse, by the rules of PyTorch's CUDA allocator (docs/architecture.md).
class CachingAllocator {
 public:
  struct Segment;
  struct Block {
    Segment* segment = nullptr;
    std::int64_t offset = 0;
    std::int64_t size = 0;
    std::int64_t requested = 0;     ///< zero when free
    std::byte* isolated = nullptr;  ///< see Device::isolate

    /// Its place in the segment.
    std::byte* data() const;
    /// Where its owner's bytes really are.
    std::byte* contents() const { return isolated != nullptr ? isolated : data(); }
  };
  struct Segment {
    std::byte* memory = nullptr;
    std::int64_t size = 0;
    std::int64_t age = 0;
    bool small = false;
    std::list<Block> blocks;  ///< in address order
  };
  using Handle = std::list<Block>::iterator;

  struct Event {
    enum class Kind : std::uint8_t { Allocate, Free, Reserving, Reserve, Release, EmptyCache, OutOfMemory };
    Kind kind;
    const std::byte* address;
    std::int64_t bytes;  ///< for Reserving and OutOfMemory, those of the request that needs the segment
  };

  explicit CachingAllocator(Device& device, Defects defects = {}) : device_(device), defects_(defects) {}
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;
  ~CachingAllocator();

  /// `bytes` must be positive: an empty tensor takes no block. Throws OutOfMemory.
  Handle allocate(std::int64_t bytes);
  void free(Handle block);
  /// Returns the segments that are wholly free to the device.
  void empty_cache();

  const MemoryStats& stats() const { return stats_; }
  const std::list<Segment>& segments() const { return segments_; }

  /// Pretends that the device has only this much memory.
  void set_capacity(std::int64_t bytes) { capacity_ = bytes; }
  /// Makes the allocations numbered [first, last) fail, counting as `MemoryStats::allocations` does.
  void fail_allocations(std::int64_t first, std::int64_t last) { failing_ = {first, last}; }
  /// `observer` hears of each event just after it happens.
  void observe(std::function<void(const Event&)> observer) { observer_ = std::move(observer); }

 private:
  /// Best fit first. Ties go by age and offset, so that no figure depends on addresses.
  struct BestFit {
    using is_transparent = void;
    bool operator()(Handle a, Handle b) const;
    bool operator()(Handle block, std::int64_t size) const { return block->size < size; }
  };
  using Pool = std::set<Handle, BestFit>;

  Pool& pool(bool small) { return pools_[small ? 0 : 1]; }
  Handle take_free_block(std::int64_t size, std::int64_t requested);
  Handle reserve(std::int64_t size, std::int64_t requested);
  void isolate(Handle block);
  void split(Handle block, std::int64_t size);
  void add_free_block(Handle block);
  void absorb(Handle block, Handle neighbour);
  void remember_remainder(std::int64_t size);
  bool meet_at_remainder(Handle a, Handle b) const;
  bool planted(Defect defect) const { return defects_.has(defect); }
  void notify(Event::Kind kind, const std::byte* address, std::int64_t bytes) const {
    if (observer_) observer_({kind, address, bytes});
  }

  Device& device_;
  Defects defects_;
  std::list<Segment> segments_;
  std::array<Pool, 2> pools_;
  /// The entry of the block that last left a pool. The next block to join one reuses it, and so allocates
  /// nothing.
  Pool::node_type spare_entry_;
  MemoryStats stats_;
  bool may_isolate_ = true;  ///< A device that has declined once is not asked again.
  std::int64_t next_age_ = 0;
  std::int64_t capacity_ = std::numeric_limits<std::int64_t>::max();
  std::pair<std::int64_t, std::int64_t> failing_;
  /// A planted defect keeps a segment's age here, and an offset in that segment.
  std::pair<std::int64_t, std::int64_t> remainder_;
  std::function<void(const Event&)> observer_;
};

inline std::byte* CachingAllocator::Block::data() const { return segment->memory + offset; }

}  // namespace leakloop::engine
