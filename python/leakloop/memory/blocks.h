#pragma once

// The live blocks of PyTorch's allocators, and those that were alive at the peak.

#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace leakloop::blocks {

/// Any other device is the number of a GPU.
constexpr std::int64_t kCpu = -1;
/// These are two of the `Phase`s of counters.py.
constexpr std::int64_t kBackward = 2, kWorkspace = 4;

/// counters.py has the same fields.
struct Block {
  std::int64_t address;
  std::int64_t bytes;
  std::int64_t allocations_before;
  std::int64_t phase;
  std::int64_t site;  ///< what the listener has said of it, or -1
  std::int64_t device;
  std::int64_t rounding;  ///< those of its bytes that were not asked for
};

/// Hears of an allocation in Python, and returns a number for the line that makes it.
using Listener = std::int64_t (*)(bool is_peak);

/// Note [The peak's blocks]
/// The blocks that were alive at the peak are those older than it that still are, and those freed since. Once
/// a GPU is in use, the peak is that of the fullest GPU. A call into Python is slow, so the listener hears
/// only of the first few thousand allocations and new peaks, and later of peaks that are clearly higher.
constexpr std::int64_t kAllocationsHeard = 4000;
constexpr std::int64_t kAllocationsHeardAfterRise = 500;
constexpr std::int64_t kExactPeaks = 2000;

struct Peak {
  std::int64_t device = kCpu;
  std::int64_t bytes = 0;
  std::int64_t allocations = 0;
  std::int64_t bytes_when_heard = 0;
  std::vector<Block> freed_since;
};

struct Totals {
  std::int64_t live = 0;
  std::int64_t peak = 0;  ///< since the last reading
  std::int64_t blocks = 0;
  std::int64_t allocations = 0;
  std::int64_t rounding = 0;
  std::int64_t workspaces = 0;
};

/// The live blocks by address. Most die young, and never get beyond a small table that stays in the cache.
class BlockTable {
 public:
  /// Which young blocks reach the map depends on their addresses. A closed step's heap must not, so it has
  /// none.
  void insert(const Block& block, bool may_be_young) {
    if (!may_be_young) {
      old_[block.address] = block;
      return;
    }
    Block& slot = slot_of(block.address);
    if (slot.address != 0 && slot.address != block.address) old_[slot.address] = slot;
    slot = block;
  }
  Block* find(const void* memory) {
    const auto address = reinterpret_cast<std::intptr_t>(memory);
    if (Block& slot = slot_of(address); slot.address == address) return address != 0 ? &slot : nullptr;
    const auto found = old_.find(address);
    return found != old_.end() ? &found->second : nullptr;
  }
  void erase(Block& block) {
    if (&block == &slot_of(block.address)) {
      block.address = 0;
    } else {
      old_.erase(std::int64_t{block.address});
    }
  }
  std::unordered_map<std::int64_t, Block>& all() {
    for (Block& slot : young_) {
      if (slot.address != 0) old_[slot.address] = slot;
      slot.address = 0;
    }
    return old_;
  }

 private:
  static constexpr unsigned kSlotBits = 9;
  Block& slot_of(std::int64_t address) {
    return young_[static_cast<std::uint64_t>(address) * 0x9e3779b97f4a7c15U >> (64 - kSlotBits)];
  }

  std::array<Block, 1U << kSlotBits> young_{};
  std::unordered_map<std::int64_t, Block> old_;
};

struct AllocatorStats {
  std::mutex mutex;
  BlockTable blocks;
  std::array<Totals, 129> totals;
  std::int64_t allocations = 0;
  std::int64_t phase = 0;

  Listener listener = nullptr;
  pthread_t listening_thread{};
  std::int64_t allocations_to_hear = 0;
  std::int64_t peaks_heard = 0;
  Peak peak;

  Totals& on(std::int64_t device) { return totals[device - kCpu]; }

  void note_peak(std::int64_t device) {
    if (device != peak.device) peak.bytes_when_heard = 0;
    peak.device = device;
    peak.bytes = on(device).live;
    peak.allocations = allocations;
    peak.freed_since.clear();
  }

  /// `live` is what the device has with this block.
  void enter(const void* memory, std::int64_t bytes, std::int64_t device, std::int64_t live) {
    blocks.insert({reinterpret_cast<std::intptr_t>(memory), bytes, allocations++, phase, -1, device, 0},
                  listener != nullptr);
    Totals& total = on(device);
    total.live = live;
    total.peak = std::max(total.peak, live);
    ++total.blocks;
    ++total.allocations;
    const bool is_alike = (device == kCpu) == (peak.device == kCpu);
    if (listener != nullptr && (is_alike ? live > peak.bytes : device != kCpu)) note_peak(device);
  }

  void remove(const void* memory) {
    Block* found = blocks.find(memory);
    if (found == nullptr) return;
    const Block block = *found;
    blocks.erase(*found);
    Totals& total = on(block.device);
    total.live -= block.bytes;
    total.rounding -= block.rounding;
    total.workspaces -= block.phase == kWorkspace ? block.bytes - block.rounding : 0;
    --total.blocks;
    if (was_at_peak(block)) peak.freed_since.push_back(block);
  }

  bool was_at_peak(const Block& block) const {
    return block.device == peak.device && block.allocations_before < peak.allocations;
  }

  /// Lets the listener hear of a block that has just been entered. It takes Python's lock, so ours is given
  /// up meanwhile, and no allocator's may be held.
  void announce(const void* memory, std::unique_lock<std::mutex>& lock) {
    const Block* found = blocks.find(memory);
    if (listener == nullptr || found == nullptr || found->device != peak.device) return;
    const std::int64_t heard = peak.bytes_when_heard;
    const bool is_peak = peak.allocations == found->allocations_before + 1 &&
                         peak.bytes > heard + (peaks_heard < kExactPeaks ? 0 : heard / 50);
    if (is_peak) {
      if (peak.bytes > heard + heard / 10)
        allocations_to_hear = std::max(allocations_to_hear, kAllocationsHeardAfterRise);
      peak.bytes_when_heard = peak.bytes;
      ++peaks_heard;
    } else if (found->bytes < peak.bytes / 256 || allocations_to_hear-- <= 0) {
      return;  // A block that is small beside the peak is never among its largest.
    }
    // A GPU's backward pass runs on a thread of autograd's, while the listening thread waits for it.
    const bool works_for_listener = phase == kBackward && peak.device != kCpu;
    if (!works_for_listener && pthread_equal(pthread_self(), listening_thread) == 0) return;
    const Listener hear = listener;
    lock.unlock();
    const std::int64_t site = hear(is_peak);
    lock.lock();
    if (Block* still = blocks.find(memory)) still->site = site;
  }

  /// What is alive when memory runs out matters more than any earlier peak.
  void note_failure(std::int64_t device) {
    const std::lock_guard<std::mutex> lock(mutex);
    if (listener != nullptr) note_peak(device);
  }
};

/// Never destroyed: tensors are freed until the very end of the process.
inline AllocatorStats& stats() {
  static auto* const instance = new AllocatorStats;
  return *instance;
}

}  // namespace leakloop::blocks
