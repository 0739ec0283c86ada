#pragma once

#include "engine/kernels/indexing.h"

namespace leakloop::engine::kernels {

/// Sums. Each result may be split into `parts` partial sums, so that one long sum still fills a GPU.
struct Reduce {
  Buffer out;  ///< contiguous: `parts` values for each result
  Buffer in;
  Grid<1> results;
  Grid<1> terms;
  Index parts = 1;
  double scale = 1;
  /// Neighbouring threads should read neighbouring memory. If that is neighbouring terms, the parts take
  /// turns at them. Otherwise each part has a stretch of the terms, and neighbouring items are of different
  /// results.
  bool parts_take_turns = false;

  LEAKLOOP_HOST_DEVICE Index size() const { return results.size() * parts; }
  LEAKLOOP_HOST_DEVICE void operator()(Index begin, Index end) const {
    const Index length = terms.size();
    const Index count_of_results = results.size();
    const Index share = (length + parts - 1) / parts;
    const Index stride = terms.inner_stride(0);
    in.typed([&](const auto* from) {
      using Element = std::remove_cv_t<std::remove_pointer_t<decltype(from)>>;
      using Total = std::conditional_t<std::is_floating_point_v<Element>, double, std::uint64_t>;
      for (Index item = begin; item < end; ++item) {
        const Index result = parts_take_turns ? item / parts : item % count_of_results;
        const Index part = parts_take_turns ? item % parts : item / count_of_results;
        const Index origin = results.offsets(result)[0];
        Total total = 0;
        if (parts_take_turns) {
          for (Index term = part; term < length; term += parts)
            total += static_cast<Total>(from[origin + terms.offsets(term)[0]]);
        } else {
          const Index first = part * share;
          terms.for_each_run(first, smaller(first + share, length), length, [&](const auto& at, Index count) {
            for (Index i = 0; i < count; ++i) total += static_cast<Total>(from[origin + at[0] + i * stride]);
          });
        }
        if constexpr (std::is_floating_point_v<Total>) total *= scale;
        out.set(result * parts + part, total);
      }
    });
  }
};

/// The matrix product of integers, which no BLAS has.
struct IntegerProduct {
  Buffer out, a, b;
  Grid<2> results;  ///< where each result's row of `a` and column of `b` begin
  Index depth = 0;
  Index a_stride = 0;
  Index b_stride = 0;

  LEAKLOOP_HOST_DEVICE Index size() const { return results.size(); }
  LEAKLOOP_HOST_DEVICE void operator()(Index begin, Index end) const {
    for (Index item = begin; item < end; ++item) {
      const auto at = results.offsets(item);
      std::uint64_t total = 0;
      for (Index k = 0; k < depth; ++k) {
        total += a.get<std::uint64_t>(at[0] + k * a_stride) * b.get<std::uint64_t>(at[1] + k * b_stride);
      }
      out.set(item, total);
    }
  }
};

}  // namespace leakloop::engine::kernels
