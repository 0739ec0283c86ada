#pragma once

// Addressing shared by all kernels.
//
// A kernel is a plain struct with `size()` independent work items and a call operator that does the items
// [begin, end). The cpu device asks for all of them at once, a CUDA thread for one at a time.

#include <array>
#include <cstdint>

#include "engine/shape/dims.h"
#include "engine/shape/dtype.h"

#ifdef __CUDACC__
#define LEAKLOOP_HOST_DEVICE __host__ __device__
#else
#define LEAKLOOP_HOST_DEVICE
#endif

namespace leakloop::engine::kernels {

using Index = std::int64_t;

LEAKLOOP_HOST_DEVICE inline Index smaller(Index a, Index b) { return a < b ? a : b; }

/// A conversion that is defined for every value: floats that no integer holds give zero.
template <class To, class From>
LEAKLOOP_HOST_DEVICE To convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    return value > From(-9e18) && value < From(9e18) ? static_cast<To>(static_cast<Index>(value)) : To{};
  } else {
    return static_cast<To>(value);
  }
}

/// Device memory with its element type.
struct Buffer {
  void* data = nullptr;
  DType dtype = DType::Float32;

  /// Calls `body` with a pointer of the real type.
  template <class Body>
  LEAKLOOP_HOST_DEVICE void typed(Body body) const {
    switch (dtype) {
      case DType::Bool: body(static_cast<bool*>(data)); break;
      case DType::Int32: body(static_cast<std::int32_t*>(data)); break;
      case DType::Int64: body(static_cast<std::int64_t*>(data)); break;
      case DType::Float32: body(floats()); break;
      case DType::Float64: body(static_cast<double*>(data)); break;
    }
  }
  LEAKLOOP_HOST_DEVICE float* floats() const { return static_cast<float*>(data); }

  template <class T>
  LEAKLOOP_HOST_DEVICE void load(Index at, Index stride, Index count, T* values) const {
    typed([&](const auto* from) {
      if (stride == 1) {  // spelled out so that it vectorises
        for (Index i = 0; i < count; ++i) values[i] = convert<T>(from[at + i]);
      } else {
        for (Index i = 0; i < count; ++i) values[i] = convert<T>(from[at + i * stride]);
      }
    });
  }
  template <class T>
  LEAKLOOP_HOST_DEVICE void store(Index at, Index stride, Index count, const T* values) const {
    typed([&](auto* to) {
      using Element = std::remove_pointer_t<decltype(to)>;
      if (stride == 1) {
        for (Index i = 0; i < count; ++i) to[at + i] = convert<Element>(values[i]);
      } else {
        for (Index i = 0; i < count; ++i) to[at + i * stride] = convert<Element>(values[i]);
      }
    });
  }
  template <class T>
  LEAKLOOP_HOST_DEVICE T get(Index at) const {
    T value{};
    load(at, 0, 1, &value);
    return value;
  }
  template <class T>
  LEAKLOOP_HOST_DEVICE void set(Index at, T value) const {
    store(at, 0, 1, &value);
  }
};

/// One index space, walked through N tensors at once.
template <int N>
struct Grid {
  using Offsets = std::array<Index, N>;

  int rank = 1;
  std::array<Index, kMaxRank> sizes{1};
  std::array<Offsets, kMaxRank> strides{};

  /// Adds an inner dimension, merged into the last one where every tensor allows it.
  void add(Index size, const Offsets& steps) {
    if (size == 1) return;
    bool merges = true;
    for (int t = 0; t < N; ++t) merges &= strides[rank - 1][t] == steps[t] * size;
    if (!merges && sizes[rank - 1] != 1) sizes[rank++] = 1;
    sizes[rank - 1] *= size;
    strides[rank - 1] = steps;
  }

  LEAKLOOP_HOST_DEVICE Index size() const {
    Index product = 1;
    for (int d = 0; d < rank; ++d) product *= sizes[d];
    return product;
  }
  LEAKLOOP_HOST_DEVICE Index inner_stride(int tensor) const { return strides[rank - 1][tensor]; }

  LEAKLOOP_HOST_DEVICE Offsets offsets(Index item) const {
    Offsets at{};
    for (int d = rank - 1; d >= 0; --d) {
      const Index position = d == 0 ? item : item % sizes[d];
      if (d > 0) item /= sizes[d];
      for (int t = 0; t < N; ++t) at[t] += position * strides[d][t];
    }
    return at;
  }

  /// Calls `body(offsets, count)` for each stretch of at most `limit` items along the inner dimension.
  template <class Body>
  LEAKLOOP_HOST_DEVICE void for_each_run(Index begin, Index end, Index limit, Body body) const {
    const Index row = sizes[rank - 1];
    while (begin < end) {
      // A GPU has no instruction that divides integers, and a single row needs none.
      const Index count = smaller(smaller(end - begin, row - (rank == 1 ? begin : begin % row)), limit);
      body(offsets(begin), count);
      begin += count;
    }
  }
};

}  // namespace leakloop::engine::kernels
