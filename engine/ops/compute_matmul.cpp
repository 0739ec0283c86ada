#include "engine/kernels/kernel.h"
#include "engine/ops/compute.h"
#include "engine/ops/gemm.h"

namespace leakloop::engine {
namespace {

/// The last two dimensions as BLAS can read them: one of stride 1, the other at least a line apart.
std::optional<Matrix> as_matrix(const Tensor& tensor) {
  const Layout& layout = tensor.layout();
  const int last = layout.rank() - 1;
  for (const bool transposed : {false, true}) {
    const int inner = transposed ? last - 1 : last;
    const int outer = transposed ? last : last - 1;
    const std::int64_t pitch = layout.sizes[outer] == 1 ? layout.sizes[inner] : layout.strides[outer];
    if ((layout.sizes[inner] == 1 || layout.strides[inner] == 1) && pitch >= layout.sizes[inner]) {
      return Matrix{Strided(tensor).buffer.floats(), pitch, transposed, layout.strides[0]};
    }
  }
  return std::nullopt;
}

void multiply_integers(const Strided& a, const Strided& b, const Strided& out) {
  const int last = a.layout.rank() - 1;
  kernels::IntegerProduct kernel{out.buffer,
                                 a.buffer,
                                 b.buffer,
                                 {},
                                 a.layout.sizes[last],
                                 a.layout.strides[last],
                                 b.layout.strides[last - 1]};
  for (int d = 0; d <= last; ++d) {
    kernel.results.add(out.layout.sizes[d],
                       {d == last ? 0 : a.layout.strides[d], d == last - 1 ? 0 : b.layout.strides[d]});
  }
  out.device.launch({kernel});
}

}  // namespace

void compute_matmul(const Tensor& a, const Tensor& b, const Tensor& out) {
  const std::int64_t depth = a.sizes().back();
  if (out.layout().numel() == 0 || depth == 0) {
    fill_zero(out);
    return;
  }
  if (!is_floating(out.dtype())) {
    multiply_integers(a, b, out);
    return;
  }
  const auto readable = [](const Tensor& tensor) {
    return as_matrix(tensor) ? tensor : contiguous_data(tensor);
  };
  const std::array operands{readable(a), readable(b), out};
  Device& device = out.context().device();
  if (!device.computes()) return;

  const int rank = out.layout().rank();
  const auto matrix = [](const Tensor& tensor) { return as_matrix(tensor).value_or(Matrix{}); };
  multiply_batch(device, rank == 3 ? out.sizes()[0] : 1, matrix(operands[0]), matrix(operands[1]),
                 matrix(out), out.sizes()[rank - 2], out.sizes().back(), depth);
}

}  // namespace leakloop::engine
