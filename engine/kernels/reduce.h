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

  LEAKLOOP_HOST_DEVICE Index size() const { return results.size() * parts; }
  LEAKLOOP_HOST_DEVICE void operator()(Index begin, Index end) const {
    const Index length = terms.size();
    const Index share = (length + parts - 1) / parts;
    const Index stride = terms.inner_stride(0);
    in.typed([&](const auto* from) {
      using Element = std::remove_cv_t<std::remove_pointer_t<decltype(from)>>;
      using Total = std::conditional_t<std::is_floating_point_v<Element>, double, std::uint64_t>;
      for (Index item = begin; item < end; ++item) {
        const Index origin = results.offsets(item / parts)[0];
        const Index first = item % parts * share;
        Total total = 0;
        terms.for_each_run(first, smaller(first + share, length), length, [&](const auto& at, Index count) {
          for (Index i = 0; i < count; ++i) total += static_cast<Total>(from[origin + at[0] + i * stride]);
        });
        if constexpr (std::is_floating_point_v<Total>) total *= scale;
        out.set(item, total);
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
