#pragma once

#include <cmath>
#include <cstring>

#include "engine/kernels/indexing.h"
#include "engine/shape/op.h"

namespace leakloop::engine::kernels {

/// The ops that work on whole rows along one dimension: the softmaxes, Argmax, Argsort, Gather, Scatter and
/// Pick.
struct Rows {
  Op op = Op::Softmax;
  bool descending = false;
  Buffer out, in, order;
  Grid<3> rows;
  Index length = 1;
  Grid<3>::Offsets step{};  ///< along the row
  Index ignored = -1;

  LEAKLOOP_HOST_DEVICE Index size() const { return rows.size(); }
  LEAKLOOP_HOST_DEVICE void operator()(Index begin, Index end) const {
    for (Index row = begin; row < end; ++row) {
      const auto at = rows.offsets(row);
      if (op == Op::Softmax || op == Op::LogSoftmax) {
        softmax(in.floats() + at[1], out.floats() + at[0]);
        continue;
      }
      if (op == Op::Pick) {
        const Index j = static_cast<const Index*>(order.data)[at[2]];
        out.floats()[at[0]] = j >= 0 && j < length && j != ignored ? in.floats()[at[1] + j * step[1]] : 0;
        continue;
      }
      in.typed([&](auto* from) {
        if (op == Op::Argmax) {
          static_cast<Index*>(out.data)[at[0]] = argmax(from + at[1]);
        } else if (op == Op::Argsort) {
          argsort(from + at[1], static_cast<Index*>(out.data) + at[0]);
        } else {
          permute(from + at[1], static_cast<const Index*>(order.data) + at[2],
                  static_cast<decltype(from)>(out.data) + at[0]);
        }
      });
    }
  }

 private:
  static constexpr int kShortRow = 64;

  /// NaN is the largest value.
  template <class T>
  LEAKLOOP_HOST_DEVICE static bool less(T a, T b) {
    return a < b || (a == a && b != b);  // NOLINT(misc-redundant-expression)
  }

  LEAKLOOP_HOST_DEVICE void softmax(const float* from, float* to) const {
    const float largest = from[argmax(from) * step[1]];
    float total = 0;
    for (Index i = 0; i < length; ++i) total += to[i * step[0]] = expf(from[i * step[1]] - largest);
    if (op == Op::LogSoftmax) {
      const float shift = logf(total);
      for (Index i = 0; i < length; ++i) to[i * step[0]] = from[i * step[1]] - largest - shift;
      return;
    }
    const float scale = 1 / total;
    for (Index i = 0; i < length; ++i) to[i * step[0]] *= scale;
  }

  template <class T>
  LEAKLOOP_HOST_DEVICE Index argmax(const T* from) const {
    Index best = 0;
    T largest = from[0];
    for (Index i = 1; i < length; ++i) {
      if (less(largest, from[i * step[1]])) {
        best = i;
        largest = from[i * step[1]];
      }
    }
    return best;
  }

  template <class T>
  LEAKLOOP_HOST_DEVICE void permute(const T* from, const Index* indices, T* to) const {
    for (Index i = 0; i < length; ++i) {
      // A loop can overwrite saved indices through `.data`; that must not reach outside the row.
      const Index j = indices[i * step[2]];
      if (j < 0 || j >= length) continue;
      to[(op == Op::Gather ? i : j) * step[0]] = from[(op == Op::Gather ? j : i) * step[1]];
    }
  }

  template <class T>
  LEAKLOOP_HOST_DEVICE void argsort(const T* from, Index* to) const {
    if constexpr (std::is_same_v<T, float>) {
      if (length <= kShortRow) return sort_by_counting(from, to);
    }
    sort_by_heap(from, to);
  }

  /// An element's place is the number of elements before it. Quadratic, but free of branches.
  LEAKLOOP_HOST_DEVICE void sort_by_counting(const float* from, Index* to) const {
    std::array<std::int32_t, kShortRow> keys;  // ordered as the floats are
    const int count = static_cast<int>(length);
    for (int i = 0; i < count; ++i) {
      const float value = from[i * step[1]];
      std::int32_t bits = 0;
      memcpy(&bits, &value, sizeof bits);
      const std::int32_t magnitude = bits & INT32_MAX;
      std::int32_t key = bits < 0 ? -magnitude : magnitude;
      if (magnitude > 0x7f800000) key = INT32_MAX - 1;  // NaN
      keys[i] = descending ? -key : key;
    }
    for (int i = count; i < kShortRow; ++i) keys[i] = INT32_MAX;
    std::array<std::int32_t, kShortRow> taken{};  // equal keys keep their order
    for (int i = 0; i < count; ++i) {
      std::int32_t place = 0;
      for (int j = 0; j < kShortRow; ++j) place += static_cast<int>(keys[j] < keys[i]);
      to[(place + taken[place]++) * step[0]] = i;
    }
  }

  template <class T>
  LEAKLOOP_HOST_DEVICE void sort_by_heap(const T* from, Index* to) const {
    const auto slot = [&](Index i) -> Index& { return to[i * step[0]]; };
    const auto before = [&](Index i, Index j) {
      const T a = from[i * step[1]];
      const T b = from[j * step[1]];
      if (less(a, b) || less(b, a)) return less(a, b) != descending;
      return i < j;
    };
    const auto sift = [&](Index hole, Index size, Index moving) {
      for (Index child = 2 * hole + 1; child < size; hole = child, child = 2 * hole + 1) {
        if (child + 1 < size && before(slot(child), slot(child + 1))) ++child;
        if (!before(moving, slot(child))) break;
        slot(hole) = slot(child);
      }
      slot(hole) = moving;
    };
    for (Index i = length - 1; i >= 0; --i) sift(i, length, i);
    for (Index size = length - 1; size > 0; --size) {
      const Index moving = slot(size);
      slot(size) = slot(0);
      sift(0, size, moving);
    }
  }
};

}  // namespace leakloop::engine::kernels
