#pragma once

// What autograd needs to know of each op.

#include <array>

#include "engine/autograd/node.h"
#include "engine/ops/ops.h"

namespace leakloop::engine {

/// Tensors to save, a bit each. The result is always last in `Node::saved`.
enum Keep : std::uint8_t { kFirst = 1, kSecond = 2, kThird = 4, kResult = 8 };

/// What a derivative has to work with.
struct Backward {
  const Node& node;
  const Attrs& attrs;
  const Tensors& saved;
  const Tensor& grad;          ///< of the result
  std::size_t input;           ///< the one whose gradient is asked for
  std::int64_t joined_before;  ///< for Cat, the length that the earlier inputs take up

  const Tensor& first() const { return saved[0]; }
  const Tensor& second() const { return saved[1]; }
  const Tensor& third() const { return saved[2]; }
  const Tensor& result() const { return saved.back(); }
  const Dims& input_sizes() const { return node.inputs[input].sizes; }
  Tensor zero() const { return zeros(grad.context(), input_sizes()); }
  template <class T>
  const T& get() const {
    return std::get<T>(attrs);
  }
};

struct Definition {
  /// For each input, what its gradient takes. Only that of inputs that need a gradient is saved.
  std::array<unsigned, 4> keeps{};
  /// Written with differentiable ops, so that it can be differentiated again. Null if there is none.
  Tensor (*derivative)(const Backward&) = nullptr;
  /// For each input, those of them whose values it reads. The rest are saved without their storage.
  std::array<unsigned, 4> reads = keeps;
  /// Whether these constants make the op linear, so that its derivative reads no values at all.
  bool (*is_linear)(const Scalars&) = nullptr;
};

using Definitions = std::array<Definition, kOpCount>;

inline Definition& define(Definitions& table, Op op, std::array<unsigned, 4> keeps,
                          Tensor (*derivative)(const Backward&)) {
  return table[static_cast<std::size_t>(op)] = {keeps, derivative};
}

void define_elementwise(Definitions& table);
void define_reductions(Definitions& table);
void define_views(Definitions& table);
void define_products(Definitions& table);

const Definition& definition_of(Op op);

}  // namespace leakloop::engine
