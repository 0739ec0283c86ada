#pragma once

// Differentiable operations on tensors.

#include <initializer_list>

#include "engine/shape/rules.h"
#include "engine/tensor/tensor.h"

namespace leakloop::engine {

/// Runs any op, and records it if an input requires grad.
Tensor apply(Op op, std::span<const Tensor> inputs, const Attrs& attrs = {});
/// Runs an elementwise op, and writes the result into the first input.
void apply_in_place(Op op, std::span<const Tensor> inputs, const Attrs& attrs = {});
/// Views of `tensor` from one op, as `chunk` makes them.
Tensors split(const Tensor& tensor, std::span<const Range> ranges);

inline Tensor apply(Op op, std::initializer_list<Tensor> inputs, const Attrs& attrs = {}) {
  return engine::apply(op, std::span(inputs), attrs);
}
inline void apply_in_place(Op op, std::initializer_list<Tensor> inputs, const Attrs& attrs = {}) {
  apply_in_place(op, std::span(inputs), attrs);
}

inline Tensor operator-(const Tensor& x) { return apply(Op::Neg, {x}); }
inline Tensor operator+(const Tensor& a, const Tensor& b) { return apply(Op::Add, {a, b}); }
inline Tensor operator-(const Tensor& a, const Tensor& b) { return apply(Op::Sub, {a, b}); }
inline Tensor operator*(const Tensor& a, const Tensor& b) { return apply(Op::Mul, {a, b}); }
inline Tensor operator/(const Tensor& a, const Tensor& b) { return apply(Op::Div, {a, b}); }
inline Tensor operator+(const Tensor& a, double b) { return a + number(a.context(), b); }
inline Tensor operator-(const Tensor& a, double b) { return a - number(a.context(), b); }
inline Tensor operator*(const Tensor& a, double b) { return a * number(a.context(), b); }
inline Tensor operator/(const Tensor& a, double b) { return a / number(a.context(), b); }
inline void operator+=(const Tensor& a, const Tensor& b) { apply_in_place(Op::Add, {a, b}); }
inline void operator-=(const Tensor& a, const Tensor& b) { apply_in_place(Op::Sub, {a, b}); }
inline void operator*=(const Tensor& a, const Tensor& b) { apply_in_place(Op::Mul, {a, b}); }

inline Tensor relu(const Tensor& x) { return apply(Op::Relu, {x}); }
inline Tensor tanh(const Tensor& x) { return apply(Op::Tanh, {x}); }
inline Tensor sigmoid(const Tensor& x) { return apply(Op::Sigmoid, {x}); }
inline Tensor exp(const Tensor& x) { return apply(Op::Exp, {x}); }
inline Tensor log(const Tensor& x) { return apply(Op::Log, {x}); }
inline Tensor sin(const Tensor& x) { return apply(Op::Sin, {x}); }
inline Tensor cos(const Tensor& x) { return apply(Op::Cos, {x}); }
inline Tensor pow(const Tensor& x, double exponent) { return apply(Op::PowScalar, {x}, Scalars{exponent}); }
inline Tensor clone(const Tensor& x) { return apply(Op::Clone, {x}); }
inline Tensor cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : apply(Op::Cast, {x}, dtype);
}

inline Tensor sum(const Tensor& x, Axes axes = {}) { return apply(Op::Sum, {x}, axes); }
inline Tensor mean(const Tensor& x, Axes axes = {}) { return apply(Op::Mean, {x}, axes); }
inline Tensor reshape(const Tensor& x, const Dims& sizes) { return apply(Op::Reshape, {x}, Resize{sizes}); }
inline Tensor expand(const Tensor& x, const Dims& sizes) { return apply(Op::Expand, {x}, Resize{sizes}); }
/// Swaps the last two dimensions.
inline Tensor transposed(const Tensor& x) {
  return apply(Op::Transpose, {x}, Swap{wrap_dim(-2, x.layout().rank()), x.layout().rank() - 1});
}
/// Of two matrices, or two batches of them.
inline Tensor matmul(const Tensor& a, const Tensor& b) { return apply(Op::MatMul, {a, b}); }

}  // namespace leakloop::engine
