#pragma once

// From ops to kernels. Nothing here knows of gradients.

#include "engine/kernels/indexing.h"
#include "engine/tensor/tensor.h"

namespace leakloop::engine {

/// Fills `out`, which has the layout that the op's shape rule gives, or is the first input.
void compute(Op op, std::span<const Tensor> inputs, const Attrs& attrs, const Tensor& out);
/// Fills a tensor on storage of its own.
void initialize(const Tensor& tensor, const Initializer& initializer);

/// Elements in device memory, without the bookkeeping of a tensor.
struct Strided {
  Strided(const Tensor& tensor) : Strided(tensor, tensor.layout()) {}
  /// Another layout on the tensor's storage.
  Strided(const Tensor& tensor, const Layout& shown);

  Device& device;
  kernels::Buffer buffer;
  Layout layout;
};

void copy(const Strided& to, const Strided& from);
void fill_zero(const Tensor& tensor);
/// The tensor itself, or a temporary copy from the allocator. The meta device makes it too, so that all
/// devices give the same figures.
Tensor contiguous_data(const Tensor& tensor);
void sum_into(const Strided& out, const Strided& in, const Axes& axes, double scale);

void compute_matmul(const Tensor& a, const Tensor& b, const Tensor& out);
void compute_windowed(Op op, std::span<const Tensor> inputs, const Window& window, const Tensor& out);

}  // namespace leakloop::engine
