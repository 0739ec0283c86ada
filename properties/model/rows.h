#pragma once

// The model's own table of ops: what each saves, and which values its derivative links to.

#include "properties/model/model.h"

namespace leakloop::model {

constexpr std::string_view kInputLetters = "abc";
constexpr char kResultLetter = 'y';

/// Whether an op's node saves the value with this letter, given the inputs that need a gradient.
bool saves(const Node& node, char letter);
bool saves_anything(const Node& node);

/// Builds the graph that differentiating `node` for one input leaves behind under create_graph.
Ref<Tensor> derive(Model& model, const Node& node, const Tensors& saved, const Ref<Tensor>& grad,
                   std::size_t input);

}  // namespace leakloop::model
