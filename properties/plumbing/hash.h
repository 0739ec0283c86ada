#pragma once

#include <cstdint>

namespace leakloop {

/// Folds `value` into `hash`. Stored files are named by the result, so it must never change.
inline std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return hash ^ (hash >> 29U);
}

}  // namespace leakloop
