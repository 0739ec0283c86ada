#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <variant>

#include "engine/shape/dims.h"
#include "engine/shape/dtype.h"

namespace leakloop {

/// The primitive operations, each with one result. Everything else is composed of them.
// clang-format off
#define LEAKLOOP_OPS(X)                                                                         \
  X(Neg) X(Relu) X(LeakyRelu) X(LeakyReluInPlace) X(Tanh) X(Sigmoid) X(Exp) X(Log) X(Sin) X(Cos) \
  X(Clamp) X(Ceil) X(Reciprocal) X(PowScalar) X(ScalarPow) X(Fill) X(Clone) X(Contiguous) X(Cast) \
  X(Abs) X(Sqrt)                                                                                \
  X(Add) X(Sub) X(Mul) X(Div) X(Pow) X(Copy)                                                    \
  X(Less) X(LessEqual) X(Greater) X(GreaterEqual) X(Equal) X(NotEqual)                          \
  X(ReluGrad) X(TanhGrad) X(SigmoidGrad)                                                        \
  X(Sum) X(Mean) X(MseLoss) X(Softmax) X(Argmax) X(Argsort) X(Gather) X(Scatter) X(Cat)         \
  X(LogSoftmax) X(Pick)                                                                         \
  X(Reshape) X(Transpose) X(Expand) X(Slice) X(Restride) X(Extract) X(Embed)                    \
  X(MatMul) X(Conv) X(ConvInputGrad) X(ConvWeightGrad) X(ConvBiasGrad) X(AvgPool) X(AvgPoolGrad)
// clang-format on

#define LEAKLOOP_ENUMERATOR(name) name,
#define LEAKLOOP_NAME(name) std::string_view(#name),
enum class Op : std::uint8_t { LEAKLOOP_OPS(LEAKLOOP_ENUMERATOR) };
inline constexpr std::array kOpNames{LEAKLOOP_OPS(LEAKLOOP_NAME)};
#undef LEAKLOOP_ENUMERATOR
#undef LEAKLOOP_NAME

constexpr std::size_t kOpCount = kOpNames.size();
constexpr std::string_view name_of(Op op) { return kOpNames[static_cast<std::size_t>(op)]; }

/// The constants of an elementwise op: a slope, an exponent, a fill value, or the two bounds of Clamp.
struct Scalars {
  double first = 0;
  double second = 0;
  bool integral = false;  ///< written as Python ints, so an integer tensor stays one
};

/// The dimensions that Sum and Mean reduce, a bit each.
struct Axes {
  static constexpr unsigned kAll = ~0U;
  unsigned mask = kAll;
  bool keep = false;
  bool has(int d) const { return ((mask >> static_cast<unsigned>(d)) & 1U) != 0; }
};

/// The dimension that the softmaxes, Argmax, Argsort, Gather, Scatter, Pick and Cat work along. Pick takes
/// one element of each row of its first input, at the index in its second.
struct Along {
  int dim = 0;
  bool keep = false;          ///< Argmax
  bool descending = false;    ///< Argsort
  bool stack = false;         ///< Cat: `dim` is a new dimension
  std::int64_t ignored = -1;  ///< Pick: this index gives zero, as one outside the row does
};

enum class Reduction : std::uint8_t { None, Mean, Sum };

/// The shape that Reshape and Expand give.
struct Resize {
  enum class Mode : std::uint8_t {
    ViewOrCopy,
    View,
    Untracked,  ///< takes over the storage of a temporary, without becoming a view of it
  };
  Dims sizes;
  Mode mode = Mode::ViewOrCopy;
};

struct Swap {
  int first = 0;
  int second = 1;
};

/// `count` elements of one dimension. With `drop`, one element, and the dimension goes.
struct Range {
  int dim = 0;
  std::int64_t start = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;
  bool drop = false;
};

/// Where a view lies in its base. Restride copies a tensor into the base's strides, Extract views the
/// region of such a copy, and Embed puts a tensor there, among zeros.
struct Region {
  Dims base_sizes;
  Dims base_strides;
  Dims sizes;
  Dims strides;
  std::int64_t offset = 0;
};

/// The sliding window of convolution and pooling: height, then width.
struct Window {
  std::array<std::int64_t, 2> kernel{1, 1};
  std::array<std::int64_t, 2> stride{1, 1};
  std::array<std::int64_t, 2> padding{0, 0};
};

using Attrs =
    std::variant<std::monostate, Scalars, Axes, Along, Reduction, DType, Resize, Swap, Range, Region, Window>;

/// The values of a new tensor. Element `k` of a sequence is `start + k * step`.
struct Initializer {
  enum class Kind : std::uint8_t { Sequence, Uniform, Normal };
  Kind kind = Kind::Sequence;
  double start = 0;  ///< for the random kinds, the lower bound or the mean
  double step = 0;   ///< for the random kinds, the width or the deviation

  static Initializer constant(double value) { return {Kind::Sequence, value, 0}; }
  static Initializer uniform(double low = 0, double high = 1) { return {Kind::Uniform, low, high - low}; }
  static Initializer normal() { return {Kind::Normal, 0, 1}; }
};

}  // namespace leakloop
