// Derivatives of the views.

#include "engine/ops/definition.h"

namespace leakloop::engine {
namespace {

using B = const Backward&;

Tensor extract_derivative(B b) {
  const Axes repeated = repeated_axes(b.get<Region>());
  return apply(Op::Embed, {repeated.mask == 0 ? b.grad : sum(b.grad, repeated)}, b.attrs);
}

Tensor embed_derivative(B b) {
  Region region = b.get<Region>();
  region.sizes = b.input_sizes();
  return apply(Op::Extract, {apply(Op::Restride, {b.grad}, region)}, region);
}

}  // namespace

void define_views(Definitions& t) {
  define(t, Op::Reshape, {}, [](B b) { return reshape(b.grad, b.input_sizes()); });
  define(t, Op::Transpose, {}, [](B b) { return apply(Op::Transpose, {b.grad}, b.attrs); });
  define(t, Op::Expand, {}, [](B b) { return b.grad; });  // the pass sums over broadcast dimensions
  define(t, Op::Slice, {},
         [](B b) { return apply(Op::Embed, {b.grad}, region_of(b.get<Range>(), b.input_sizes())); });
  define(t, Op::Restride, {}, [](B b) { return b.grad; });
  define(t, Op::Extract, {}, extract_derivative);
  define(t, Op::Embed, {}, embed_derivative);
}

}  // namespace leakloop::engine
