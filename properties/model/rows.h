#pragma once

// The model's own table of ops: what each saves, and which values its derivative links to.

#include "properties/model/model.h"

namespace leakloop::model {

/// A set of an op's values, written as letters: a, b and c are its inputs, and y is its result.
struct SavedValues {
  constexpr SavedValues() = default;
  constexpr SavedValues(const char* letters) {
    for (const char letter : std::string_view(letters))
      bits |= letter == 'y' ? kResult : 1U << static_cast<unsigned>(letter - 'a');
  }
  bool has_input(std::size_t input) const { return input < 3 && ((bits >> input) & 1U) != 0; }
  bool has_result() const { return (bits & kResult) != 0; }

  static constexpr unsigned kResult = 8;
  unsigned bits = 0;
};

/// The values that an op's node saves, given the inputs that need a gradient.
SavedValues saved_values(const Node& node);

/// Those of them whose elements a wanted gradient depends on. Of the rest, only PyTorch keeps the storage.
SavedValues read_values(const Node& node);

/// Builds the graph that differentiating `node` for one input leaves behind under create_graph.
Ref<Tensor> derive(Model& model, const Node& node, const Tensors& saved, const Ref<Tensor>& grad,
                   std::size_t input);

}  // namespace leakloop::model
