// Matrix products, convolution and pooling.

#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

constexpr auto kUntracked = Resize::Mode::Untracked;

Dims batch_of(const Dims& sizes) {
  Dims batch;
  for (int d = 0; d < sizes.rank() - 2; ++d) batch.push_back(sizes[d]);
  return batch;
}

Dims followed_by(Dims sizes, std::int64_t rows, std::int64_t columns) {
  sizes.push_back(rows);
  sizes.push_back(columns);
  return sizes;
}

/// Of operands with at least two dimensions each. Where PyTorch copies an operand, so does this.
Value multiply_batches(Interpreter& in, const Value& a, const Value& b) {
  if (a.rank() == 2 && b.rank() == 2) return run(in, Op::MatMul, {a, b});
  const std::int64_t rows = a.sizes()[a.rank() - 2];
  const std::int64_t depth = a.sizes().back();
  const std::int64_t columns = b.sizes().back();
  const Dims batch = broadcast(batch_of(a.sizes()), batch_of(b.sizes()));
  const Dims result = followed_by(batch, rows, columns);
  if (b.rank() == 2) {
    const Value folded = reshape(in, a, {batch.numel() * rows, depth});
    return reshape(in, run(in, Op::MatMul, {folded, b}), result, kUntracked);
  }
  if (a.rank() == 2 && in.machine().requires_grad(a)) {
    const Value b_turned = transposed(in, b);
    const Value product = transposed(in, multiply_batches(in, b_turned, transposed(in, a)));
    return reshape(in, run(in, Op::Contiguous, {product}), result, kUntracked);
  }
  const auto stacked = [&](const Value& matrices, std::int64_t height, std::int64_t width) {
    const Value expanded = run(in, Op::Expand, {matrices}, Resize{followed_by(batch, height, width)});
    return reshape(in, expanded, {batch.numel(), height, width});
  };
  return reshape(in, run(in, Op::MatMul, {stacked(a, rows, depth), stacked(b, depth, columns)}), result,
                 kUntracked);
}

std::array<std::int64_t, 2> to_pair(Interpreter& in, const Value& value, std::int64_t otherwise) {
  if (!value.is_given()) return {otherwise, otherwise};
  if (value.is(Type::String)) unsupported("padding by name is not in the loop language");
  const Dims sizes = to_sizes(in, {&value, 1});
  if (sizes.rank() != 1 && sizes.rank() != 2) fail("expected one or two integers, got {}", to_string(sizes));
  return {sizes[0], sizes.back()};
}

}  // namespace

Value matmul(Interpreter& in, const Value& a, const Value& b) {
  if (a.rank() == 0 || b.rank() == 0 || a.sizes().back() != b.sizes()[std::max(b.rank() - 2, 0)]) {
    fail("shapes {} and {} cannot be multiplied", to_string(a.sizes()), to_string(b.sizes()));
  }
  if (a.rank() > 1 && b.rank() > 1) return multiply_batches(in, a, b);
  const Value left = a.rank() == 1 ? reshape(in, a, a.sizes().with(0, 1)) : a;
  const Value product = multiply_batches(in, left, b.rank() == 1 ? reshape(in, b, b.sizes().with(1, 1)) : b);
  Dims sizes = product.sizes();
  if (a.rank() == 1) sizes = sizes.without(sizes.rank() - 2);
  if (b.rank() == 1) sizes = sizes.without(sizes.rank() - 1);
  return reshape(in, product, sizes, kUntracked);
}

Value linear(Interpreter& in, const Value& input, const Value& weight, const Value& bias) {
  Value product = matmul(in, input, transposed(in, weight));
  return bias.is_given() ? run_in_place(in, Op::Add, {product, bias.to_tensor()}) : product;
}

Window to_window(Interpreter& in, const Value& kernel, const Value& stride, const Value& padding,
                 const Value& default_stride) {
  return {to_pair(in, kernel, 1), to_pair(in, stride.is_given() ? stride : default_stride, 1),
          to_pair(in, padding, 0)};
}

Value conv2d(Interpreter& in, const Value& input, const Value& weight, const Value& bias, Window window) {
  if (input.rank() == 3) {
    const Value result = conv2d(in, reshape(in, input, input.sizes().with(0, 1)), weight, bias, window);
    return reshape(in, result, result.sizes().without(0));
  }
  if (weight.rank() == 4) window.kernel = {weight.sizes()[2], weight.sizes()[3]};
  if (bias.is_given()) return run(in, Op::Conv, {input, weight, bias.to_tensor()}, window);
  return run(in, Op::Conv, {input, weight}, window);
}

void add_products(Library& library) {
  library.tensor_function("matmul", "input, other",
                          [](Call& c) { return matmul(c.in, c.tensor(0), c.tensor(1)); });
  for (const int rank : {2, 3}) {
    library.tensor_function(rank == 2 ? "mm" : "bmm", "input, mat2", [rank](Call& c) {
      if (c.tensor(0).rank() != rank || c.tensor(1).rank() != rank) {
        fail("expected {} dimensions, got shapes {} and {}", rank, to_string(c[0].sizes()),
             to_string(c[1].sizes()));
      }
      return run(c.in, Op::MatMul, {c[0], c[1]});
    });
  }
  library.function("torch.nn.functional.linear", "input, weight, bias=", [](Call& c) {
    return linear(c.in, c.tensor(0), c.tensor(1), c[2]);
  });
  for (const char* path : {"torch.conv2d", "torch.nn.functional.conv2d"}) {
    library.function(path, "input, weight, bias=, stride=, padding=", [](Call& c) {
      return conv2d(c.in, c.tensor(0), c.tensor(1), c[2], to_window(c.in, {}, c[3], c[4], {}));
    });
  }
  library.function("torch.nn.functional.avg_pool2d", "input, kernel_size, stride=, padding=", [](Call& c) {
    return run(c.in, Op::AvgPool, {c.tensor()}, to_window(c.in, c[1], c[2], c[3], c[1]));
  });
}

}  // namespace leakloop::loop
