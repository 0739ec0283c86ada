#include "engine/ops/compute.h"

#include <utility>

#include "engine/kernels/kernel.h"
#include "engine/shape/rules.h"

namespace leakloop::engine {
namespace {

using kernels::Index;

void map(Op op, const Strided& out, const Strided& a, const Strided* b, const Scalars& scalars) {
  const Dims& sizes = out.layout.sizes;
  if (!out.device.computes() || sizes.numel() == 0) return;
  kernels::Map kernel{.op = op, .scalars = scalars, .out = out.buffer, .a = a.buffer};
  if (b != nullptr) kernel.b = b->buffer;
  kernel.integral = !is_floating(out.layout.dtype) && !is_floating(a.layout.dtype) &&
                    (b == nullptr || !is_floating(b->layout.dtype));

  // Walk the result in the order of its memory.
  std::array<int, kMaxRank> order{0, 1, 2, 3, 4, 5};
  if (!out.layout.is_contiguous()) {
    std::ranges::sort(std::span(order).first(sizes.rank()), std::greater(),
                      [&](int d) { return out.layout.strides[d]; });
  }
  const Dims a_strides = a.layout.broadcast_strides(sizes);
  const Dims b_strides = b != nullptr ? b->layout.broadcast_strides(sizes) : a_strides;
  for (const int d : std::span(order).first(sizes.rank())) {
    kernel.grid.add(sizes[d], {out.layout.strides[d], a_strides[d], b_strides[d]});
  }
  out.device.launch({kernel});
}

void elementwise(Op op, std::span<const Tensor> inputs, const Attrs& attrs, const Tensor& out) {
  if (!out.context().device().computes()) return;
  const auto* given = std::get_if<Scalars>(&attrs);
  const Scalars scalars = given != nullptr ? *given : Scalars{};
  if (inputs.size() == 1) {
    map(op, out, inputs[0], nullptr, scalars);
    return;
  }
  const Strided second = inputs[1];
  map(op, out, inputs[0], &second, scalars);
}

void reduce(Op op, const Tensor& in, const Axes& axes, const Tensor& out) {
  const double share = static_cast<double>(std::max<Index>(out.layout().numel(), 1));
  const auto count = static_cast<double>(in.layout().numel());
  const double mean_scale = count == 0 ? std::numeric_limits<double>::quiet_NaN() : share / count;
  sum_into(out, in, axes, op == Op::Mean ? mean_scale : 1);
}

void mse_loss(std::span<const Tensor> inputs, Reduction reduction, const Tensor& out) {
  if (reduction == Reduction::None) {
    elementwise(Op::MseLoss, inputs, {}, out);
    return;
  }
  Tensor squares = out.data();
  squares->layout = Layout::contiguous(broadcast(inputs[0].sizes(), inputs[1].sizes()));
  elementwise(Op::MseLoss, inputs, {}, squares);
  reduce(reduction == Reduction::Mean ? Op::Mean : Op::Sum, squares, {}, out);
}

void along_rows(Op op, std::span<const Tensor> inputs, const Along& along, const Tensor& out) {
  const Strided in = inputs.front();
  const Strided order = inputs.back();
  if (!in.device.computes() || in.layout.numel() == 0) return;
  const Dims out_strides =
      op == Op::Argmax || op == Op::Pick
          ? Layout::contiguous(kept_sizes(in.layout.sizes, {1U << static_cast<unsigned>(along.dim)})).strides
          : out.layout().strides;
  const Dims order_strides = op == Op::Pick ? order.layout.strides.with(along.dim, 0) : order.layout.strides;
  kernels::Rows kernel{op, along.descending, Strided(out).buffer, in.buffer, order.buffer};
  kernel.ignored = along.ignored;
  for (int d = 0; d < in.layout.rank(); ++d) {
    const kernels::Grid<3>::Offsets steps{out_strides[d], in.layout.strides[d], order_strides[d]};
    if (d == along.dim) {
      kernel.length = in.layout.sizes[d];
      kernel.step = steps;
    } else {
      kernel.rows.add(in.layout.sizes[d], steps);
    }
  }
  in.device.launch({kernel});
}

void cat(std::span<const Tensor> inputs, const Along& along, const Tensor& out) {
  Range range{.dim = along.dim, .drop = along.stack};
  for (const Tensor& input : inputs) {
    if (input.layout().numel() == 0) continue;
    range.start += range.count;
    range.count = along.stack ? 1 : input.sizes()[along.dim];
    copy({out, infer(Op::Slice, std::array{&out.layout()}, range).layout}, input);
  }
}

}  // namespace

Strided::Strided(const Tensor& tensor, const Layout& shown)
    : device(tensor.context().device()), buffer{tensor->storage->data(), shown.dtype}, layout(shown) {
  if (buffer.data != nullptr) buffer.data = tensor->storage->data() + shown.offset * size_of(shown.dtype);
}

void copy(const Strided& to, const Strided& from) { map(Op::Clone, to, from, nullptr, {}); }

void fill_zero(const Tensor& tensor) { initialize(tensor, Initializer::constant(0)); }

Tensor contiguous_data(const Tensor& tensor) {
  if (tensor.layout().is_contiguous()) return tensor;
  const Layout layout = Layout::contiguous(tensor.sizes(), tensor.dtype());
  Tensor result = Tensor::allocate(tensor.context(), layout, layout.numel() * size_of(layout.dtype));
  copy(result, tensor);
  return result;
}

void sum_into(const Strided& out, const Strided& in, const Axes& axes, double scale) {
  constexpr Index kTermsForEachThread = 32;
  if (!in.device.computes() || out.layout.numel() == 0) return;
  kernels::Reduce kernel{.out = out.buffer, .in = in.buffer, .scale = scale};
  for (int d = 0; d < in.layout.rank(); ++d) {
    (axes.has(d) ? kernel.terms : kernel.results).add(in.layout.sizes[d], {in.layout.strides[d]});
  }
  const Index results = kernel.results.size();
  const auto parts_of = [&](Index terms) {
    return terms < 2 * kTermsForEachThread
               ? 1
               : std::min(terms / kTermsForEachThread, in.device.threads() / results);
  };
  // Each round leaves partial sums for the next, and far fewer than it read. So all of them fit in twice the
  // first's.
  const DType partial = is_floating(in.layout.dtype) ? DType::Float64 : DType::Int64;
  std::byte* scratch = nullptr;
  for (Index parts = parts_of(kernel.terms.size()); parts > 1; parts = parts_of(parts)) {
    const Index bytes = results * parts * size_of(partial);
    if (scratch == nullptr) scratch = in.device.scratch(2 * bytes);
    kernel.parts = parts;
    kernel.parts_take_turns = kernel.terms.inner_stride(0) == 1;
    kernel.out = {std::exchange(scratch, scratch + bytes), partial};
    in.device.launch({kernel});
    kernel = {.out = out.buffer, .in = kernel.out};
    kernel.results.add(results, {parts});
    kernel.terms.add(parts, {1});
  }
  in.device.launch({kernel});
}

void initialize(const Tensor& tensor, const Initializer& initializer) {
  Context& context = tensor.context();
  const bool random = initializer.kind != Initializer::Kind::Sequence;
  const std::uint64_t seed = random ? context.autograd().random_stream++ : 0;
  if (!context.device().computes()) return;
  context.device().launch(
      {kernels::Generate{Strided(tensor).buffer, tensor.layout().extent(), initializer, seed}});
}

void compute(Op op, std::span<const Tensor> inputs, const Attrs& attrs, const Tensor& out) {
  switch (op) {
    case Op::Sum:
    case Op::Mean: reduce(op, inputs[0], std::get<Axes>(attrs), out); break;
    case Op::MseLoss: mse_loss(inputs, std::get<Reduction>(attrs), out); break;
    case Op::Softmax:
    case Op::LogSoftmax:
    case Op::Pick:
    case Op::Argmax:
    case Op::Argsort:
    case Op::Gather:
    case Op::Scatter: along_rows(op, inputs, std::get<Along>(attrs), out); break;
    case Op::Cat: cat(inputs, std::get<Along>(attrs), out); break;
    case Op::Reshape: copy({out, Layout::contiguous(inputs[0].sizes(), out.dtype())}, inputs[0]); break;
    case Op::Restride: copy(out, inputs[0]); break;
    case Op::Embed: {
      const auto& region = std::get<Region>(attrs);
      fill_zero(out);
      copy({out, {inputs[0].sizes(), region.strides, region.offset, out.dtype()}}, inputs[0]);
      break;
    }
    case Op::MatMul: compute_matmul(inputs[0], inputs[1], out); break;
    default:
      if (const auto* window = std::get_if<Window>(&attrs)) {
        compute_windowed(op, inputs, *window, out);
      } else {
        elementwise(op, inputs, attrs, out);
      }
  }
}

}  // namespace leakloop::engine
