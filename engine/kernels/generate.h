#pragma once

#include <cmath>

#include "engine/kernels/indexing.h"
#include "engine/shape/op.h"

namespace leakloop::engine::kernels {

/// Fills new storage. Random values depend on the seed and the position alone, so all devices agree.
struct Generate {
  Buffer out;
  Index count = 0;
  Initializer initializer;
  std::uint64_t seed = 0;

  LEAKLOOP_HOST_DEVICE Index size() const { return count; }
  LEAKLOOP_HOST_DEVICE void operator()(Index begin, Index end) const {
    out.typed([&](auto* to) {
      using Element = std::remove_pointer_t<decltype(to)>;
      if (initializer.step == 0) {
        const auto constant = convert<Element>(initializer.start);
        for (Index i = begin; i < end; ++i) to[i] = constant;
        return;
      }
      for (Index i = begin; i < end; ++i)
        to[i] = convert<Element>(initializer.start + initializer.step * unit(i));
    });
  }

 private:
  LEAKLOOP_HOST_DEVICE static std::uint64_t scramble(std::uint64_t bits) {  // SplitMix64's finaliser
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31U);
  }

  LEAKLOOP_HOST_DEVICE double unit(Index i) const {
    if (initializer.kind == Initializer::Kind::Sequence) return static_cast<double>(i);
    const std::uint64_t bits =
        scramble(scramble(seed + 1) + static_cast<std::uint64_t>(i) * 0x9e3779b97f4a7c15U);
    const float first = static_cast<float>(static_cast<std::int32_t>(bits >> 40U)) * 0x1p-24F;
    if (initializer.kind == Initializer::Kind::Uniform) return first;
    const float second = static_cast<float>(static_cast<std::int32_t>(bits & 0xffffffU)) * 0x1p-24F;
    return sqrtf(-2 * logf(1 - first)) * cosf(6.2831853F * second);  // Box-Muller
  }
};

}  // namespace leakloop::engine::kernels
