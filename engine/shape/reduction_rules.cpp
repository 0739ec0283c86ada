#include "engine/shape/families.h"

namespace leakloop::rules {
namespace {

Outcome reduce(const Layout& input, const Axes& axes, DType dtype) {
  Dims sizes;
  for (int d = 0; d < input.rank(); ++d) {
    if (!axes.has(d) || axes.keep) sizes.push_back(axes.has(d) ? 1 : input.sizes[d]);
  }
  return fresh(Layout::contiguous(sizes, dtype));
}

Outcome mse_loss(Layouts inputs, Reduction reduction) {
  if (!is_floating(promote(inputs))) require_floating(Op::MseLoss, *inputs[0]);
  refuse_bool(Op::MseLoss, inputs);
  Outcome outcome = fresh(dense_like(inputs, broadcast(inputs[0]->sizes, inputs[1]->sizes), DType::Float32));
  if (reduction != Reduction::None) {
    // As in PyTorch, the scalar is written into the storage that held the unreduced loss.
    outcome.layout = Layout::contiguous({});
    outcome.bytes = std::max(outcome.bytes, size_of(DType::Float32));
  }
  return outcome;
}

Outcome argmax(const Layout& input, const Along& along) {
  if (input.dtype == DType::Bool) fail("Argmax: not defined for bool tensors");
  if (input.rank() > 0 && input.sizes[along.dim] == 0) {
    fail(ErrorKind::Index, "Argmax: dimension {} of {} is empty", along.dim, to_string(input));
  }
  return reduce(input, {1U << static_cast<unsigned>(along.dim), along.keep}, DType::Int64);
}

Outcome pick(const Layout& input, const Layout& indices, const Along& along) {
  if (indices.dtype != DType::Int64 || input.rank() == 0 || indices.sizes != input.sizes.without(along.dim))
    fail("Pick: {} does not hold one index for each row of {}", to_string(indices), to_string(input));
  if (input.sizes[along.dim] == 0 && indices.numel() > 0)
    fail(ErrorKind::Index, "Pick: dimension {} of {} is empty", along.dim, to_string(input));
  return fresh(Layout::contiguous(indices.sizes));
}

Outcome cat(Layouts inputs, const Along& along) {
  const auto piece = [&](const Layout* input) {
    return along.stack ? input->sizes.with(along.dim, 1) : input->sizes;
  };
  // PyTorch lets a tensor of shape [0] join any others, as the start of a growing buffer.
  const auto counts = [&](const Layout* input) { return along.stack || input->sizes != Dims{0}; };
  const auto found = std::ranges::find_if(inputs, counts);
  if (found == inputs.end()) return fresh(Layout::contiguous({0}, promote(inputs)));

  const Layout& first = **found;
  Dims sizes = piece(&first);
  if (sizes.empty()) fail("Cat: scalars cannot be concatenated; use stack");
  std::int64_t total = 0;
  for (const Layout* input : inputs) {
    if (!counts(input)) continue;
    if (input->rank() != first.rank() || piece(input).without(along.dim) != sizes.without(along.dim)) {
      fail("Cat: shapes {} and {} do not match", to_string(first.sizes), to_string(input->sizes));
    }
    total = std::min(total + piece(input)[along.dim], kMaxElements + 1);
  }
  sizes[along.dim] = total;
  return fresh(Layout::contiguous(sizes, promote(inputs)));
}

}  // namespace

Outcome reduction(Op op, Layouts inputs, const Attrs& attrs) {
  const Layout& input = *inputs[0];
  if (op == Op::Mean || op == Op::Softmax || op >= Op::LogSoftmax) require_floating(op, input);
  switch (op) {
    case Op::Sum:
    case Op::Mean: return reduce(input, std::get<Axes>(attrs), std::max(input.dtype, DType::Int64));
    case Op::MseLoss: return mse_loss(inputs, std::get<Reduction>(attrs));
    case Op::Argmax: return argmax(input, std::get<Along>(attrs));
    case Op::Cat: return cat(inputs, std::get<Along>(attrs));
    case Op::Pick: return pick(input, *inputs[1], std::get<Along>(attrs));
    case Op::LogSoftmax:
    case Op::Softmax: return fresh(Layout::contiguous(input.sizes));
    case Op::Argsort: return fresh(dense_like(inputs, input.sizes, DType::Int64));
    default:  // Gather and Scatter, which permute each row
      if (inputs[1]->sizes != input.sizes || inputs[1]->dtype != DType::Int64) {
        fail("{}: {} is no permutation of {}", name_of(op), to_string(*inputs[1]), to_string(input));
      }
      return fresh(dense_like(input));
  }
}

}  // namespace leakloop::rules
