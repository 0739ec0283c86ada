// Views, indexing, and questions about shape.

#include "properties/loop/library/protocols.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

Value view(Interpreter& in, const Value& tensor, const Dims& sizes) {
  return reshape(in, tensor, sizes, Resize::Mode::View);
}

Value squeeze(Call& c) {
  const Dims sizes = c.tensor().sizes();
  const int only = c[1].is_given() ? wrap_dim(c[1].to_integer(), sizes.rank()) : -1;
  Dims kept;
  for (int d = 0; d < sizes.rank(); ++d) {
    if (sizes[d] != 1 || (only >= 0 && d != only)) kept.push_back(sizes[d]);
  }
  return view(c.in, c[0], kept);
}

Value flatten(Call& c) {
  const Dims sizes = c.tensor().sizes();
  const int first = wrap_dim(c.integer(1, 0), sizes.rank());
  const int last = wrap_dim(c.integer(2, -1), sizes.rank());
  if (first > last) fail("flatten: start_dim comes after end_dim");
  if (first == last && !sizes.empty()) return c[0];
  Dims flat;
  for (int d = 0; d < sizes.rank(); ++d) {
    if (d <= first || d > last) flat.push_back(1);
    flat[flat.rank() - 1] *= sizes[d];
  }
  return reshape(c.in, c[0], sizes.empty() ? Dims{1} : flat);
}

Value transpose_matrix(Call& c) {
  if (c.tensor().rank() > 2) fail("t: expected at most 2 dimensions, got shape {}", to_string(c[0].sizes()));
  return transposed(c.in, c[0]);
}

/// Swaps each dimension into its place. A permutation that moves none is still a view.
Value permute(Call& c) {
  if (c[1].is_given()) c.rest.push_back(c[1]);
  Dims order = to_sizes(c.in, c.rest);
  const int rank = c.tensor().rank();
  if (order.rank() != rank)
    fail("permute: {} does not order the dimensions of {}", to_string(order), to_string(c[0].sizes()));
  for (int d = 0; d < rank; ++d) {
    order[d] = wrap_dim(order[d], rank);
    if (std::count(order.begin(), order.begin() + d, order[d]) > 0)
      fail("permute: dimension {} is given twice", order[d]);
  }
  Value result = c[0];
  for (int d = 0; d < rank; ++d) {
    auto place = static_cast<int>(order[d]);
    while (place < d) place = static_cast<int>(order[place]);  // An earlier swap has moved it there.
    if (place != d) result = run(c.in, Op::Transpose, {result}, Swap{d, place});
  }
  return result.hold.object() == c[0].hold.object() ? run(c.in, Op::Transpose, {result}, Swap{0, 0}) : result;
}

Value sizes_of(Call& c) {
  Values sizes;
  for (const std::int64_t size : c[0].sizes()) sizes.push_back(Value::whole(size));
  return c.in.sequence(Type::Tuple, std::move(sizes));
}

void add_reshaping(Library& library) {
  library.method({kTensor}, "view", "self, *sizes",
                 [](Call& c) { return view(c.in, c[0], to_sizes(c.in, c.rest)); });
  library.tensor_function("reshape", "input, *sizes, shape=", [](Call& c) {
    if (c[1].is_given()) c.rest.push_back(c[1]);
    return reshape(c.in, c.tensor(), to_sizes(c.in, c.rest));
  });
  library.method({kTensor}, "view_as", "self, other",
                 [](Call& c) { return view(c.in, c[0], c.tensor(1).sizes()); });
  library.method({kTensor}, "expand", "self, *sizes",
                 [](Call& c) { return run(c.in, Op::Expand, {c[0]}, Resize{to_sizes(c.in, c.rest)}); });
  library.method({kTensor}, "expand_as", "self, other",
                 [](Call& c) { return run(c.in, Op::Expand, {c[0]}, Resize{c.tensor(1).sizes()}); });
  library.tensor_function("unsqueeze", "input, dim", [](Call& c) {
    return view(c.in, c[0], c.tensor().sizes().with(wrap_dim(c[1].to_integer(), c.tensor().rank() + 1), 1));
  });
  library.tensor_function("squeeze", "input, dim=", squeeze);
  library.tensor_function("flatten", "input, start_dim=, end_dim=", flatten);
}

}  // namespace

Value index_tensor(Interpreter& in, const Value& tensor, const Value& index) {
  const Values parts = index.is(Type::Tuple) ? in.elements(index) : Values{index};
  int spare = tensor.rank();  // the dimensions that an ellipsis stands for
  for (const Value& part : parts) {
    if (part.is_tensor() || part.is_sequence() || part.is(Type::Bool) || part.is(Type::Range)) {
      unsupported("indexing with a {} is not in the loop language", name_of(part.type));
    }
    if (!part.is(Type::None) && !part.is(Type::Ellipsis)) --spare;
  }
  if (spare < 0) fail(ErrorKind::Index, "too many indices for shape {}", to_string(tensor.sizes()));

  Value result = tensor;
  int dim = 0;
  for (const Value& part : parts) {
    if (part.is(Type::Ellipsis)) {
      dim += std::exchange(spare, 0);
    } else if (part.is(Type::None)) {
      result = view(in, result, result.sizes().with(dim++, 1));
    } else if (part.is(Type::Slice)) {
      if (part.as<Interval>().step < 0)
        fail(ErrorKind::Value, "the step of a tensor's slice must be positive");
      Range range = resolve_slice(in, part.as<Interval>(), result.sizes()[dim]);
      range.dim = dim++;
      if (range.count != result.sizes()[range.dim] || range.step != 1)
        result = run(in, Op::Slice, {result}, range);
    } else {
      result =
          run(in, Op::Slice, {result}, Range{dim, resolve_index(in, part, result.sizes()[dim]), 1, 1, true});
    }
  }
  return result.hold.object() == tensor.hold.object() ? view(in, tensor, tensor.sizes()) : result;
}

void assign_to_tensor(Interpreter& in, const Value& tensor, const Value& index, const Value& value) {
  if (!value.is_tensor() && !value.is_number()) value.mismatch("a tensor or a number");
  const Value target = index_tensor(in, tensor, index);
  if (value.is_number()) {
    // Unlike `fill_`, this is a copy in PyTorch.
    if (target.layout().is_expanded())
      fail("several elements of the assigned tensor share one address; clone() it first");
    run_in_place(in, Op::Fill, {target}, scalar(value));
    return;
  }
  if (value.rank() == 0 && target.rank() > 0) {
    // PyTorch fills the target with a scalar, which may therefore be one of the target's own elements.
    run_in_place(in, Op::Copy, {target, run(in, Op::Clone, {value})});
    return;
  }
  Dims sizes = value.sizes();
  while (sizes.rank() > target.rank() && sizes[0] == 1) sizes = sizes.without(0);
  while (sizes.rank() < target.rank() && !sizes.empty() &&
         target.sizes()[target.rank() - sizes.rank() - 1] == 1)
    sizes = sizes.with(0, 1);
  run_in_place(in, Op::Copy, {target, sizes == value.sizes() ? value : view(in, value, sizes)});
}

Values chunk(Interpreter& in, const Value& tensor, std::int64_t count, std::int64_t dim) {
  if (tensor.rank() == 0 || count < 1) fail("chunk: expected at least one dimension and one chunk");
  const int along = wrap_dim(dim, tensor.rank());
  const std::int64_t size = tensor.sizes()[along];
  const std::int64_t length = count_steps(0, size, count);
  const std::int64_t pieces = size == 0 ? count : count_steps(0, size, length);
  in.note(size, count);
  in.charge(pieces);
  std::vector<Range> ranges;
  ranges.reserve(pieces);
  for (std::int64_t i = 0; i < pieces; ++i)
    ranges.push_back({along, i * length, std::min(length, size - i * length)});
  const Unrecorded guard(in, !in.machine().grad_enabled());
  return in.machine().split(tensor, ranges);
}

void add_views(Library& library) {
  add_reshaping(library);
  library.tensor_function("t", "input", transpose_matrix);
  library.property(kTensor, "T", [](Call& c) {
    if (c[0].rank() > 2) unsupported(".T on more than 2 dimensions is not in the loop language");
    return transpose_matrix(c);
  });
  library.tensor_function("transpose", "input, dim0, dim1", [](Call& c) {
    const int rank = c.tensor().rank();
    return run(c.in, Op::Transpose, {c[0]},
               Swap{wrap_dim(c[1].to_integer(), rank), wrap_dim(c[2].to_integer(), rank)});
  });
  library.tensor_function("permute", "input, *order, dims=", permute);
  library.tensor_function("chunk", "input, chunks, dim=", [](Call& c) {
    return c.in.sequence(Type::Tuple, chunk(c.in, c.tensor(), c[1].to_integer(), c.integer(2, 0)));
  });

  library.property(kTensor, "shape", sizes_of);
  library.method({kTensor}, "size", "self, dim=", [](Call& c) {
    return c[1].is_given() ? get_item(c.in, sizes_of(c), c[1]) : sizes_of(c);
  });
  library.method({kTensor}, "dim", "self", [](Call& c) { return Value::whole(c[0].rank()); });
  library.tensor_function("numel", "input",
                          [](Call& c) { return Value::whole(c.tensor().layout().numel()); });
}

}  // namespace leakloop::loop
