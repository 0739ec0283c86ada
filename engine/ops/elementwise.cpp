// Derivatives of the elementwise ops. Which tensors each one takes follows PyTorch, because that decides what
// a graph keeps alive.

#include <cmath>

#include "engine/ops/definition.h"

namespace leakloop::engine {
namespace {

using B = const Backward&;

Tensor relu_grad(const Tensor& grad, const Tensor& x, const Attrs& slope) {
  return apply(Op::ReluGrad, {grad, x}, slope);
}

bool has_unit_slope(const Scalars& slope) { return slope.first == 1; }

void define_activations(Definitions& t) {
  define(t, Op::Relu, {kResult}, [](B b) { return relu_grad(b.grad, b.result(), Scalars{}); });
  define(t, Op::LeakyRelu, {kFirst}, [](B b) { return relu_grad(b.grad, b.first(), b.attrs); }).is_linear =
      has_unit_slope;
  define(t, Op::LeakyReluInPlace, {kResult}, [](B b) {
    return relu_grad(b.grad, b.result(), b.attrs);
  }).is_linear = has_unit_slope;
  // As in PyTorch, the op of a derivative takes the same whichever of its inputs need gradients.
  Definition& relu_gradient = define(t, Op::ReluGrad, {kSecond, kSecond}, [](B b) {
    return b.input == 0 ? relu_grad(b.grad, b.second(), b.attrs) : b.zero();
  });
  relu_gradient.reads = {kSecond};
  relu_gradient.is_linear = has_unit_slope;

  define(t, Op::Tanh, {kResult}, [](B b) { return apply(Op::TanhGrad, {b.grad, b.result()}); });
  define(t, Op::TanhGrad, {kFirst | kSecond, kFirst | kSecond}, [](B b) {
    if (b.input == 0) return apply(Op::TanhGrad, {b.grad, b.second()});
    return b.grad * b.second() * -2 * b.first();
  }).reads = {kSecond, kFirst | kSecond};

  define(t, Op::Sigmoid, {kResult}, [](B b) { return apply(Op::SigmoidGrad, {b.grad, b.result()}); });
  define(t, Op::SigmoidGrad, {kFirst | kSecond, kFirst | kSecond}, [](B b) {
    if (b.input == 0) return apply(Op::SigmoidGrad, {b.grad, b.second()});
    const Tensor slope = b.second() * -2 + 1;
    return b.grad * b.first() * slope;
  }).reads = {kSecond, kFirst | kSecond};
}

void define_functions(Definitions& t) {
  define(t, Op::Exp, {kResult}, [](B b) { return b.grad * b.result(); });
  define(t, Op::Log, {kFirst}, [](B b) { return b.grad / b.first(); });
  define(t, Op::Sqrt, {kResult}, [](B b) { return b.grad / (b.result() * 2); });
  define(t, Op::Abs, {kFirst}, [](B b) {
    const Tensor nonzero =
        cast(apply(Op::NotEqual, {b.first(), number(b.grad.context(), 0)}), DType::Float32);
    return b.grad * relu_grad(nonzero, b.first(), Scalars{-1});
  });
  define(t, Op::Sin, {kFirst}, [](B b) { return b.grad * cos(b.first()); });
  define(t, Op::Cos, {kFirst}, [](B b) { return b.grad * -sin(b.first()); });
  define(t, Op::Reciprocal, {kResult}, [](B b) { return -(b.grad * (b.result() * b.result())); });
  define(t, Op::Ceil, {}, [](B b) { return b.zero(); });
  define(t, Op::Clamp, {kFirst}, [](B b) {
    Context& context = b.grad.context();
    const Tensor inside = apply(Op::GreaterEqual, {b.first(), number(context, b.get<Scalars>().first)});
    inside *= apply(Op::LessEqual, {b.first(), number(context, b.get<Scalars>().second)});
    return relu_grad(b.grad, inside, Scalars{});
  });
}

void define_powers(Definitions& t) {
  define(t, Op::PowScalar, {kFirst}, [](B b) {
    const double exponent = b.get<Scalars>().first;
    return exponent == 0 ? b.zero() : b.grad * (pow(b.first(), exponent - 1) * exponent);
  }).is_linear = [](const Scalars& exponent) { return exponent.first == 0 || exponent.first == 1; };
  define(t, Op::ScalarPow, {kFirst | kResult}, [](B b) {
    const double base = b.get<Scalars>().first;
    return b.grad * (b.result() * (base == 0 ? 0 : std::log(base)));
  }).reads = {kResult};
  // Where the exponent or the base is zero, adding that very condition keeps 0 * inf out of the product.
  define(t, Op::Pow, {kFirst | kSecond | kResult, kFirst | kSecond | kResult}, [](B b) {
    const Tensor& tested = b.input == 0 ? b.second() : b.first();
    const Tensor nonzero =
        cast(apply(Op::Equal, {tested, number(b.grad.context(), 0)}), DType::Float32) + tested;
    if (b.input == 0) return b.grad * (b.second() * apply(Op::Pow, {b.first(), nonzero - 1}));
    return b.grad * (b.result() * log(nonzero));
  }).reads = {kFirst | kSecond, kFirst | kResult};
}

void define_arithmetic(Definitions& t) {
  define(t, Op::Neg, {}, [](B b) { return -b.grad; });
  define(t, Op::Add, {}, [](B b) { return b.grad; });
  define(t, Op::Sub, {}, [](B b) { return b.input == 0 ? b.grad : -b.grad; });
  define(t, Op::Mul, {kSecond, kFirst}, [](B b) { return b.grad * (b.input == 0 ? b.second() : b.first()); });
  define(t, Op::Div, {kSecond, kFirst | kSecond}, [](B b) {
    return b.input == 0 ? b.grad / b.second() : -(b.grad * (b.first() / b.second() / b.second()));
  });

  define(t, Op::Clone, {}, [](B b) { return b.grad; });
  define(t, Op::Contiguous, {}, [](B b) { return b.grad; });
  define(t, Op::Cast, {}, [](B b) { return b.grad; });
  define(t, Op::Fill, {}, [](B b) { return b.zero(); });
  define(t, Op::Copy, {}, [](B b) { return b.input == 0 ? b.zero() : b.grad; });
}

}  // namespace

void define_elementwise(Definitions& table) {
  define_activations(table);
  define_functions(table);
  define_powers(table);
  define_arithmetic(table);
}

}  // namespace leakloop::engine
