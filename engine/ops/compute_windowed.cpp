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
  const Index images = image.sizes()[0];
  const Index channels = image.sizes()[1];
  const Index filters = weight.sizes()[0];
  kernels::Sliding slide = sliding(window, channels, image.sizes(), result.sizes());
  const Index depth = channels * slide.taps();
  const Index positions = slide.positions();
  constexpr Index kRoom = kScratchBytes / Index{sizeof(float)};
  const Index chunk = std::clamp<Index>(kRoom / depth, 1, positions);
  // A GPU takes as many images at once as fit. The results of a batch must not overlap, so each image then
  // has its own share of the weight's gradient, and a last product with a row of ones sums those.
  const Index share = op == Op::ConvWeightGrad ? filters * depth : 0;
  const Index group =
      device.threads() > 1 ? std::clamp<Index>(kRoom / (depth * chunk + share + 1), 1, images) : 1;
  const Index room = group * depth * chunk + (group > 1 ? group * (share + 1) : 0);
  auto* unfolded = reinterpret_cast<float*>(device.scratch(room * Index{sizeof(float)}));
  const Matrix weights{floats(weight), depth};

  for (Index n = 0; n < images; n += group) {
    const Index batch = std::min(group, images - n);
    slide.planes = batch * channels;
    float* planes = floats(image) + n * channels * slide.pixels();
    for (Index first = 0; first < positions; first += chunk) {
      const Index count = std::min(chunk, positions - first);
      const Matrix outputs{floats(result) + n * filters * positions + first, positions, false,
                           filters * positions};
      const Matrix columns{unfolded, count, op == Op::ConvWeightGrad, depth * count};
      if (op == Op::ConvInputGrad) {
        multiply_batch(device, batch, {weights.data, depth, true}, outputs, columns, depth, count, filters);
        device.launch({kernels::Fold{slide, first, count, unfolded, planes}});
        continue;
      }
      device.launch({kernels::Unfold{slide, first, count, planes, unfolded}});
      if (op == Op::Conv) {
        multiply_batch(device, batch, weights, columns, outputs, filters, count, depth, true);
      } else if (batch == 1) {
        multiply_batch(device, 1, outputs, columns, weights, filters, depth, count, true);
      } else {
        float* shares = unfolded + group * depth * chunk;
        float* ones = shares + group * share;
        multiply_batch(device, batch, outputs, columns, {shares, depth, false, share}, filters, depth, count);
        device.launch({kernels::Generate{{ones}, batch, Initializer::constant(1)}});
        device.gemm(
            row_major_gemm({ones, batch}, {shares, share}, {weights.data, share}, 1, share, batch, true));
      }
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
