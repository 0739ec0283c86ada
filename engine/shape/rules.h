#pragma once

// Shape rules: what each op gives, and when it refuses. The engine and the reference model share these,
// and nothing else.

#include "engine/shape/error.h"
#include "engine/shape/layout.h"
#include "engine/shape/op.h"

namespace leakloop {

struct Outcome {
  enum class Kind : std::uint8_t {
    Fresh,  ///< new storage of `bytes`
    View,   ///< a view of the first input
    Alias,  ///< the first input's storage, but no view of it
    Same,   ///< the first input itself
  };
  Layout layout;
  Kind kind = Kind::Fresh;
  std::int64_t bytes = 0;

  /// Any bytes beyond these are scratch space, which only a result of PyTorch's goes on holding.
  std::int64_t shown_bytes() const { return layout.extent() * size_of(layout.dtype); }
};

/// Throws Error where PyTorch raises.
Outcome infer(Op op, Layouts inputs, const Attrs& attrs);

/// Throws unless the result of `op` can be written into its first input.
void check_writable(Op op, Layouts inputs, const Attrs& attrs);

/// For two tensors on one storage: throws if writing one would change elements of the other yet to be read.
void check_no_partial_overlap(const Layout& written, const Layout& read);

/// Throws if the view no longer lies inside its base, as after assigning `.data`.
Region region_of(const Layout& view, const Layout& base);

/// The region that `range` selects in a contiguous tensor.
Region region_of(const Range& range, const Dims& sizes);

/// The shape of a reduction's result, had it kept its dimensions.
Dims kept_sizes(const Dims& sizes, const Axes& axes);

/// The dimensions of `to` along which a tensor of shape `from` is repeated when broadcast.
Axes broadcast_axes(const Dims& from, const Dims& to);

/// The dimensions along which a region repeats one element.
Axes repeated_axes(const Region& region);

}  // namespace leakloop
