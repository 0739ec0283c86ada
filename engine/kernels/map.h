#pragma once

#include <cmath>

#include "engine/kernels/indexing.h"
#include "engine/shape/op.h"

namespace leakloop::engine::kernels {

/// `out = op(a, b)`, element by element. Operands are converted a tile at a time, so that each formula
/// is compiled once for floats and once for integers rather than for every mix of types.
struct Map {
#ifdef __CUDA_ARCH__
  static constexpr Index kTile = 1;
#else
  static constexpr Index kTile = 256;
#endif

  Op op = Op::Clone;
  Scalars scalars;
  bool integral = false;
  Buffer out, a, b;
  Grid<3> grid;

  LEAKLOOP_HOST_DEVICE Index size() const { return grid.size(); }
  LEAKLOOP_HOST_DEVICE void operator()(Index begin, Index end) const {
    if (integral) {
      run<Index>(begin, end);
    } else {
      run<float>(begin, end);
    }
  }

  /// Whether all are floats along one line, as contiguous tensors and single numbers are.
  bool is_flat() const {
    const auto is_float = [](const Buffer& each) { return each.dtype == DType::Float32; };
    return grid.rank == 1 && is_float(out) && is_float(a) && is_float(b);
  }
  /// Does every `step`th item of a flat map. It chooses the formula once, and neither divides nor converts.
  LEAKLOOP_HOST_DEVICE void run_flat(Index begin, Index end, Index step) const {
    const Grid<3>::Offsets strides = grid.strides[0];
    const float* xs = a.floats();
    const float* ys = b.data != nullptr ? b.floats() : xs;
    const Index y_stride = b.data != nullptr ? strides[2] : strides[1];
    float* results = out.floats();
    const auto apply = [&](auto formula) {
      for (Index i = begin; i < end; i += step)
        results[i * strides[0]] = static_cast<float>(formula(xs[i * strides[1]], ys[i * y_stride]));
    };
    bool has_formula = false;
    evaluate<float>([&](auto formula) {
      has_formula = true;
      apply(formula);
    });
    if (!has_formula) apply([](float x, float) { return x; });
  }

 private:
  template <class T>
  LEAKLOOP_HOST_DEVICE void run(Index begin, Index end) const {
    std::array<T, kTile> xs;
    std::array<T, kTile> ys;
    grid.for_each_run(begin, end, kTile, [&](const Grid<3>::Offsets& at, Index count) {
      a.load(at[1], grid.inner_stride(1), count, xs.data());
      if (b.data != nullptr) b.load(at[2], grid.inner_stride(2), count, ys.data());
      const T* second = b.data != nullptr ? ys.data() : xs.data();
      evaluate<T>([&](auto formula) {
        for (Index i = 0; i < count; ++i) xs[i] = static_cast<T>(formula(xs[i], second[i]));
      });
      out.store(at[0], grid.inner_stride(0), count, xs.data());
    });
  }

  LEAKLOOP_HOST_DEVICE static float power(float base, float exponent) {
    if (exponent == 1) return base;
    if (exponent == 0.5F) return sqrtf(base);
    return exponent == 2 ? base * base : powf(base, exponent);
  }
  LEAKLOOP_HOST_DEVICE static Index power(Index base, Index exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    std::uint64_t result = 1;
    auto square = static_cast<std::uint64_t>(base);
    for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1U, square *= square) {
      if ((bits & 1U) != 0) result *= square;
    }
    return static_cast<Index>(result);
  }

  /// Calls `each` with the formula of the op.
  template <class T, class Each>
  LEAKLOOP_HOST_DEVICE void evaluate(Each each) const {
    // Integers wrap around, as in PyTorch.
    using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    const T k = convert<T>(scalars.first);
    const double low = scalars.first;
    const double high = scalars.second;
    switch (op) {
      case Op::Neg: return each([](T x, T) { return -Wrapping(x); });
      case Op::Relu: return each([](T x, T) { return x < 0 ? T(0) : x; });
      case Op::Abs: return each([](T x, T) { return x < 0 ? -Wrapping(x) : Wrapping(x); });
      case Op::Clamp:
        return each([=](T x, T) {
          const T raised = double(x) < low ? convert<T>(low) : x;
          return double(raised) > high ? convert<T>(high) : raised;
        });
      case Op::PowScalar: return each([=](T x, T) { return power(x, k); });
      case Op::ScalarPow: return each([=](T x, T) { return power(k, x); });
      case Op::Fill: return each([=](T, T) { return k; });
      case Op::Add: return each([](T x, T y) { return Wrapping(x) + Wrapping(y); });
      case Op::Sub: return each([](T x, T y) { return Wrapping(x) - Wrapping(y); });
      case Op::Mul: return each([](T x, T y) { return Wrapping(x) * Wrapping(y); });
      case Op::Pow: return each([](T x, T y) { return power(x, y); });
      case Op::Copy: return each([](T, T y) { return y; });
      case Op::Less: return each([](T x, T y) { return x < y; });
      case Op::LessEqual: return each([](T x, T y) { return x <= y; });
      case Op::Greater: return each([](T x, T y) { return x > y; });
      case Op::GreaterEqual: return each([](T x, T y) { return x >= y; });
      case Op::Equal: return each([](T x, T y) { return x == y; });
      case Op::NotEqual: return each([](T x, T y) { return x != y; });
      default:
        if constexpr (std::is_floating_point_v<T>) evaluate_floating(k, each);
    }
  }

  template <class Each>
  LEAKLOOP_HOST_DEVICE void evaluate_floating(float k, Each each) const {
    switch (op) {
      case Op::LeakyRelu:
      case Op::LeakyReluInPlace: return each([=](float x, float) { return x > 0 ? x : k * x; });
      case Op::Tanh: return each([](float x, float) { return tanhf(x); });
      case Op::Sigmoid: return each([](float x, float) { return 1 / (1 + expf(-x)); });
      case Op::Exp: return each([](float x, float) { return expf(x); });
      case Op::Log: return each([](float x, float) { return logf(x); });
      case Op::Sqrt: return each([](float x, float) { return sqrtf(x); });
      case Op::Sin: return each([](float x, float) { return sinf(x); });
      case Op::Cos: return each([](float x, float) { return cosf(x); });
      case Op::Ceil: return each([](float x, float) { return ceilf(x); });
      case Op::Reciprocal: return each([](float x, float) { return 1 / x; });
      case Op::Div: return each([](float x, float y) { return x / y; });
      case Op::MseLoss: return each([](float x, float y) { return (x - y) * (x - y); });
      case Op::ReluGrad: return each([=](float grad, float x) { return x > 0 ? grad : k * grad; });
      case Op::TanhGrad: return each([](float grad, float y) { return grad * (1 - y * y); });
      case Op::SigmoidGrad: return each([](float grad, float y) { return grad * y * (1 - y); });
      default: return;  // the copying ops: the conversion is all there is to do
    }
  }
};

}  // namespace leakloop::engine::kernels
