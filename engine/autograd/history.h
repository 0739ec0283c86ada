#pragma once

// How tensors get, keep and change their place in the graph.

#include "engine/autograd/node.h"

namespace leakloop::engine {

/// The edge to the node that made `tensor`; empty for a leaf. A view whose base has been modified in place
/// gets a new one here.
const Edge& grad_fn(const Tensor& tensor);
inline bool is_leaf(const Tensor& tensor) { return !grad_fn(tensor).node; }

/// Where the gradient of `tensor` goes: its `grad_fn`, its accumulator, or nowhere.
Edge gradient_edge(const Tensor& tensor);

/// Whether an op on these inputs is recorded now.
bool records(std::span<const Tensor> inputs);

/// Makes `tensor` an output of a node.
void set_history(const Tensor& tensor, Edge edge);

/// Throws unless a recorded op may modify `tensor` in place.
void check_in_place(const Tensor& tensor);

/// After `edge.node` has modified its input number `input`, which is `tensor`, in place. On a view this
/// rewrites the history of the base.
void rebase_history(const Tensor& tensor, const Edge& edge, std::size_t input);

/// A view of `source`, with no history yet.
Tensor make_view(const Tensor& source, const Layout& layout);

/// `grad`, summed over the dimensions along which a tensor of shape `sizes` was broadcast.
Tensor sum_to(Tensor grad, const Dims& sizes);

}  // namespace leakloop::engine
