// Convolution, as matrix products on unfolded windows, and pooling.

#include "engine/kernels/kernel.h"
#include "engine/ops/compute.h"
#include "engine/ops/gemm.h"
#include "engine/shape/rules.h"

namespace leakloop::engine {
namespace {

using kernels::Index;

/// Unfolded windows take no more than this, unless a single one does.
constexpr Index kScratchBytes = Index{8} << 20;

float* floats(const Tensor& tensor) { return Strided(tensor).buffer.floats(); }

kernels::Sliding sliding(const Window& window, Index planes, const Dims& image, const Dims& result) {
  return {window, planes, image[image.rank() - 2], image.back(), result[result.rank() - 2], result.back()};
}

/// All three convolution ops relate an image, a weight and a result; `op` says which of them is written.
void convolve(Op op, const Tensor& image, const Tensor& weight, const Tensor& result, const Window& window) {
  Device& device = image.context().device();
  if (!device.computes() || result.layout().numel() == 0) return;
  const kernels::Sliding slide = sliding(window, image.sizes()[1], image.sizes(), result.sizes());
  const Index filters = weight.sizes()[0];
  const Index depth = slide.planes * slide.taps();
  const Index positions = slide.positions();
  const Index chunk = std::clamp<Index>(kScratchBytes / (depth * Index{sizeof(float)}), 1, positions);
  auto* columns = reinterpret_cast<float*>(device.scratch(depth * chunk * Index{sizeof(float)}));

  for (Index n = 0; n < image.sizes()[0]; ++n) {
    float* planes = floats(image) + n * slide.planes * slide.pixels();
    for (Index first = 0; first < positions; first += chunk) {
      const Index count = std::min(chunk, positions - first);
      const Matrix outputs{floats(result) + n * filters * positions + first, positions};
      if (op == Op::ConvInputGrad) {
        device.gemm(
            row_major_gemm({floats(weight), depth, true}, outputs, {columns, count}, depth, count, filters));
        device.launch({kernels::Fold{slide, first, count, columns, planes}});
        continue;
      }
      device.launch({kernels::Unfold{slide, first, count, planes, columns}});
      const Matrix weights{floats(weight), depth};
      device.gemm(
          op == Op::Conv
              ? row_major_gemm(weights, {columns, count}, outputs, filters, count, depth, true)
              : row_major_gemm(outputs, {columns, count, true}, weights, filters, depth, count, true));
    }
  }
}

void pool(const Tensor& in, const Window& window, const Tensor& out, bool transposed) {
  const Dims& image = transposed ? out.sizes() : in.sizes();
  const Index planes = image.rank() == 4 ? image[0] * image[1] : image[0];
  const kernels::Sliding slide = sliding(window, planes, image, transposed ? in.sizes() : out.sizes());
  in.context().device().launch({kernels::Pool{slide, transposed, floats(in), floats(out)}});
}

}  // namespace

void compute_windowed(Op op, std::span<const Tensor> inputs, const Window& window, const Tensor& out) {
  if (op == Op::ConvBiasGrad) {
    sum_into(out, inputs[0], {.mask = 0b1101}, 1);
    return;
  }
  const Tensor first = contiguous_data(inputs[0]);
  if (op == Op::AvgPool || op == Op::AvgPoolGrad) {
    pool(first, window, out, op == Op::AvgPoolGrad);
    return;
  }

  if (op == Op::Conv && inputs.size() == 3) {
    const Layout& bias = inputs[2].layout();
    copy(out, {inputs[2], {{bias.sizes[0], 1, 1}, {bias.strides[0], 0, 0}, bias.offset}});
  } else {
    fill_zero(out);
  }
  if (op == Op::Conv) {
    convolve(op, first, contiguous_data(inputs[1]), out, window);
  } else if (op == Op::ConvInputGrad) {
    convolve(op, out, contiguous_data(inputs[2]), first, window);
  } else {
    convolve(op, contiguous_data(inputs[1]), out, first, window);
  }
}

}  // namespace leakloop::engine
