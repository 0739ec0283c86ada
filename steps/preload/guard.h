#pragma once

// Note [Guards]
// Each block of the heap is followed by a known pattern, which is checked when the block is freed. A write
// past the block's end has then changed it. The size that was asked for stands at the very end of glibc's
// chunk, behind enough padding that an overrun of a vector or a tile does not reach glibc's own records.
//
//     | the block | pattern | padding | size |

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace leakloop::preload::guard {

constexpr std::array<std::uint64_t, 2> kPattern{0xc5d39eb7a1f48be9U, 0x97e3b5dc8fa6c1f2U};
/// What a block needs beyond its size: outside the runs, within them, and in a recorded one.
constexpr std::size_t kLeastRoom = sizeof(kPattern) + sizeof(std::size_t), kUsualRoom = 88, kAmpleRoom = 1048;
/// The size is stored with these bits flipped, so that a damaged one is not believed.
constexpr std::size_t kSizeMask = 0xa5c3'0000'0000'0000U;

/// glibc keeps a chunk's size and flags in the word before the block. Its own function for this has no second
/// name by which an interposer could call it.
inline std::size_t room_in(const void* block) {
  constexpr std::size_t kFlagBits = 7, kIsMapped = 2;
  const std::size_t header = static_cast<const std::size_t*>(block)[-1];
  return (header & ~kFlagBits) - sizeof(std::size_t) * ((header & kIsMapped) != 0 ? 2 : 1);
}

inline void write(void* block, std::size_t size) {
  const std::size_t masked = size ^ kSizeMask;
  __builtin_memcpy(static_cast<char*>(block) + size, kPattern.data(), sizeof(kPattern));
  __builtin_memcpy(static_cast<char*>(block) + room_in(block) - sizeof(masked), &masked, sizeof(masked));
}

/// The size that was asked for; or all the room, for a block without a guard or with a damaged one.
inline std::size_t size_of(const void* block) {
  const std::size_t room = room_in(block);
  std::size_t masked = 0;
  __builtin_memcpy(&masked, static_cast<const char*>(block) + room - sizeof(masked), sizeof(masked));
  return (masked ^ kSizeMask) <= room - kLeastRoom ? masked ^ kSizeMask : room;
}

inline bool is_intact(const void* block, std::size_t size) {
  return size < room_in(block) &&
         __builtin_memcmp(static_cast<const char*>(block) + size, kPattern.data(), sizeof(kPattern)) == 0;
}

}  // namespace leakloop::preload::guard
