// Derivatives of matrix products, convolution and pooling.
//
// The gradient ops take the incoming gradient and then every input of the forward op, even one that they do
// not read. PyTorch's do too, and under create_graph that link keeps the input's graph alive.

#include "engine/ops/definition.h"

namespace leakloop::engine {
namespace {

using B = const Backward&;

constexpr unsigned kBoth = kFirst | kSecond;
constexpr unsigned kAllThree = kBoth | kThird;

Tensor convolve(B b, const Tensor& image, const Tensor& weight) {
  if (b.grad.context().planted(Defect::DoubleBackwardBuffer))
    make<Storage>(b.grad.context(), image->storage->bytes()).lose();
  return apply(Op::Conv, {image, weight}, b.attrs);
}

Tensor conv_derivative(B b) {
  constexpr std::array kGradientOps{Op::ConvInputGrad, Op::ConvWeightGrad, Op::ConvBiasGrad};
  return apply(kGradientOps.at(b.input), {b.grad, b.first(), b.second()}, b.attrs);
}

}  // namespace

void define_products(Definitions& t) {
  define(t, Op::MatMul, {kSecond, kFirst}, [](B b) {
    return b.input == 0 ? matmul(b.grad, transposed(b.second())) : matmul(transposed(b.first()), b.grad);
  });

  define(t, Op::Conv, {kBoth, kBoth, kBoth}, conv_derivative).reads = {kSecond, kFirst};
  define(t, Op::ConvInputGrad, {kAllThree, kAllThree, kAllThree}, [](B b) {
    if (b.input == 0) return convolve(b, b.grad, b.third());
    return b.input == 1 ? b.zero() : apply(Op::ConvWeightGrad, {b.first(), b.grad, b.third()}, b.attrs);
  }).reads = {kThird, 0, kFirst};
  define(t, Op::ConvWeightGrad, {kAllThree, kAllThree, kAllThree}, [](B b) {
    if (b.input == 0) return convolve(b, b.second(), b.grad);
    return b.input == 1 ? apply(Op::ConvInputGrad, {b.first(), b.second(), b.grad}, b.attrs) : b.zero();
  }).reads = {kSecond, kFirst};
  define(t, Op::ConvBiasGrad, {kAllThree, kAllThree, kAllThree}, [](B b) {
    return b.input == 0 ? expand(reshape(b.grad, {-1, 1, 1}), b.input_sizes()) : b.zero();
  }).reads = {};

  define(t, Op::AvgPool, {kFirst}, [](B b) {
    return apply(Op::AvgPoolGrad, {b.grad, b.first()}, b.attrs);
  }).reads = {};
  define(t, Op::AvgPoolGrad, {},
         [](B b) { return b.input == 0 ? apply(Op::AvgPool, {b.grad}, b.attrs) : b.zero(); });
}

}  // namespace leakloop::engine
