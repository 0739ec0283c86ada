// The ops that combine or rearrange elements.

#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

Axes to_axes(Interpreter& in, const Value& dims, int rank, bool keep) {
  Axes axes{.keep = keep};
  if (!dims.is_given()) return axes;
  unsigned mask = 0;
  for (const Value& dim : dims.is_sequence() ? in.elements(dims) : Values{dims}) {
    const unsigned bit = 1U << static_cast<unsigned>(wrap_dim(dim.to_integer(), rank));
    if ((mask & bit) != 0) fail("dimension {} is given twice", dim.integer);
    mask |= bit;
  }
  if (mask != 0) axes.mask = mask;
  return axes;
}

Value argmax(Call& c) {
  const Value input = c.machine().data(c.tensor());
  if (c[1].is_given())
    return run(c.in, Op::Argmax, {input}, Along{wrap_dim(c[1].to_integer(), input.rank()), c.flag(2)});
  const Value index = run(c.in, Op::Argmax, {reshape(c.in, input, {input.layout().numel()})}, Along{});
  return reshape(c.in, index, Dims::filled(c.flag(2) ? input.rank() : 0, 1), Resize::Mode::Untracked);
}

Value sort(Call& c) {
  const Along along{.dim = wrap_dim(c.integer(1, -1), c.tensor().rank()), .descending = c.flag(2)};
  const Value indices = run(c.in, Op::Argsort, {c[0]}, along);
  Value result = c.in.sequence(Type::Tuple, {run(c.in, Op::Gather, {c[0], indices}, along), indices});
  result.as<Sequence>().is_sort_result = true;
  return result;
}

Value join(Call& c, bool stack) {
  if (!c[0].is(Type::List) && !c[0].is(Type::Tuple)) c[0].mismatch("a list or a tuple of tensors");
  const Values tensors = to_tensors(c.in, c[0]);
  c.in.note(std::ssize(tensors), 0);
  if (tensors.empty()) fail(stack ? ErrorKind::Runtime : ErrorKind::Value, "there are no tensors to join");
  const int rank = std::ranges::max(tensors, {}, &Value::rank).rank() + static_cast<int>(stack);
  return run_on(c.in, Op::Cat, tensors, Along{.dim = wrap_dim(c.integer(1, 0), rank), .stack = stack});
}

}  // namespace

Values to_tensors(Interpreter& in, const Value& value) {
  Values tensors = value.is_tensor() ? Values{value} : in.elements(value);
  for (const Value& tensor : tensors) tensor.to_tensor();
  return tensors;
}

void add_reductions(Library& library) {
  for (const Op op : {Op::Sum, Op::Mean}) {
    library.tensor_function(op == Op::Sum ? "sum" : "mean", "input, dim=, keepdim=", [op](Call& c) {
      return run(c.in, op, {c.tensor()}, to_axes(c.in, c[1], c.tensor().rank(), c.flag(2)));
    });
  }
  const auto softmax = [](Call& c) {
    if (!c[1].is_given()) unsupported("softmax without a dim is not in the loop language");
    return run(c.in, Op::Softmax, {c.tensor()}, Along{wrap_dim(c[1].to_integer(), c.tensor().rank())});
  };
  library.tensor_function("softmax", "input, dim", softmax);
  library.function("torch.nn.functional.softmax", "input, dim=", softmax);
  library.tensor_function("argmax", "input, dim=, keepdim=", argmax);
  library.tensor_function("sort", "input, dim=, descending=, *, stable=", sort);
  for (const int part : {0, 1}) {
    library.property(Type::Tuple, part == 0 ? "values" : "indices", [part](Call& c) {
      if (!c[0].as<Sequence>().is_sort_result) fail(ErrorKind::Attribute, "a plain tuple has no named parts");
      return c[0].as<Sequence>()[part];
    });
  }
  library.function("torch.cat", "tensors, dim=", [](Call& c) { return join(c, false); });
  library.function("torch.stack", "tensors, dim=", [](Call& c) { return join(c, true); });
}

}  // namespace leakloop::loop
