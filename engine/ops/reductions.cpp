// Derivatives of the ops that combine or rearrange elements.

#include "engine/ops/definition.h"

namespace leakloop::engine {
namespace {

using B = const Backward&;

Tensor spread(B b) {
  return expand(reshape(b.grad, kept_sizes(b.input_sizes(), b.get<Axes>())), b.input_sizes());
}

Tensor mean_derivative(B b) {
  const std::int64_t results = std::max<std::int64_t>(b.grad.layout().numel(), 1);
  return spread(b) / (static_cast<double>(b.input_sizes().numel()) / static_cast<double>(results));
}

Tensor mse_derivative(B b) {
  const Tensor difference = b.first() - b.second();
  const std::int64_t count = b.get<Reduction>() == Reduction::Mean ? difference.layout().numel() : 1;
  return difference * ((b.input == 0 ? 2 : -2) / static_cast<double>(std::max<std::int64_t>(count, 1))) *
         b.grad;
}

Tensor softmax_derivative(B b) {
  const Tensor weighted = b.grad * b.result();
  return weighted - b.result() * sum(weighted, {1U << static_cast<unsigned>(b.get<Along>().dim), true});
}

Tensor log_softmax_derivative(B b) {
  const Tensor shares = exp(b.result());
  return b.grad - shares * sum(b.grad, {1U << static_cast<unsigned>(b.get<Along>().dim), true});
}

Tensor pick_derivative(B b) {
  Context& context = b.grad.context();
  const auto& along = b.get<Along>();
  const Dims row = Dims::filled(b.grad.layout().rank(), 1).with(along.dim, b.input_sizes()[along.dim]);
  const Dims rows = b.grad.sizes().with(along.dim, 1);
  const Tensor places =
      create(context, Layout::contiguous(row, DType::Int64), {Initializer::Kind::Sequence, 0, 1});
  const Tensor picked = apply(Op::Equal, {places, reshape(b.second(), rows)});
  picked *= apply(Op::NotEqual, {places, number(context, static_cast<double>(along.ignored))});
  return reshape(b.grad, rows) * picked;
}

}  // namespace

void define_reductions(Definitions& t) {
  define(t, Op::Sum, {}, spread);
  define(t, Op::Mean, {}, mean_derivative);
  define(t, Op::MseLoss, {kFirst | kSecond, kFirst | kSecond}, mse_derivative);
  define(t, Op::Softmax, {kResult}, softmax_derivative);
  define(t, Op::LogSoftmax, {kResult}, log_softmax_derivative);
  define(t, Op::Pick, {kFirst | kSecond}, pick_derivative).reads = {kSecond};
  define(t, Op::Gather, {kSecond}, [](B b) { return apply(Op::Scatter, {b.grad, b.second()}, b.attrs); });
  define(t, Op::Scatter, {kSecond}, [](B b) { return apply(Op::Gather, {b.grad, b.second()}, b.attrs); });
  define(t, Op::Cat, {}, [](B b) {
    const auto& along = b.get<Along>();
    if (along.stack)
      return apply(Op::Slice, {b.grad}, Range{along.dim, static_cast<std::int64_t>(b.input), 1, 1, true});
    if (b.input_sizes() == Dims{0}) return b.zero();
    return apply(Op::Slice, {b.grad}, Range{along.dim, b.joined_before, b.input_sizes()[along.dim]});
  });
}

}  // namespace leakloop::engine
