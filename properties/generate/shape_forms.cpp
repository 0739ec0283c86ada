// Expressions that rearrange: views, copies and joins.

#include "properties/generate/draft.h"

namespace leakloop::generate {
namespace {

using S = const Dims&;

/// ":, :, " for the dimensions before `dim`.
Text skip_to(int dim) {
  Text text;
  for (int i = 0; i < dim; ++i) text += ":, ";
  return text;
}

Text reshaped(Draft& d, S shape) {
  const int dim = d.random.between(0, shape.rank());
  if (dim < shape.rank() && shape[dim] == 1) {
    const Text source = d.tensor(shape.without(dim));
    return d.random.percent(50) ? function_or_method(d, "unsqueeze", source, number(dim))
                                : fill("$[$None]", {source, skip_to(dim)});
  }
  if (d.random.percent(30))
    return function_or_method(d, "squeeze", d.tensor(shape.with(dim, 1)), number(dim));
  if (shape.rank() == 1 && d.random.percent(40))
    return function_or_method(d, "flatten", d.tensor({shape[0], 1}));
  if (d.random.percent(15)) return fill("$.view_as($)", {d.tensor({shape.numel()}), d.constant(shape)});
  if (!shape.empty() && d.random.percent(15))
    return fill("torch.reshape($, [$])", {d.tensor(shape), sizes(shape)});
  if (d.random.percent(50)) return fill("$.view($)", {d.tensor({shape.numel()}), sizes(shape)});
  return fill("$.reshape($)",
              {d.tensor(d.random.percent(50) ? shape : Dims{1, shape.numel()}), sizes(shape)});
}

Text transposed(Draft& d, S shape) {
  if (shape.rank() < 2) return function_or_method(d, "t", d.tensor(shape));
  const int dim = d.random.between(1, shape.rank() - 1);
  Dims source = shape;
  std::swap(source[0], source[dim]);
  if (shape.rank() == 2 && d.random.percent(70)) return d.tensor(source) + d.random.of({".t()", ".T"});
  return function_or_method(d, "transpose", d.tensor(source), "0, " + number(dim));
}

Text permuted(Draft& d, S shape) {
  Dims order;
  for (int dim = 0; dim < shape.rank(); ++dim) order = order.with(d.random.between(0, dim), dim);
  Dims source = shape;
  for (int dim = 0; dim < shape.rank(); ++dim) source[static_cast<int>(order[dim])] = shape[dim];
  return function_or_method(d, "permute", d.tensor(source), shape.empty() ? "()" : "[" + sizes(order) + "]");
}

Text expanded(Draft& d, S shape) {
  if (shape.empty()) return "";
  const Text source = d.tensor(d.random.percent(50) ? shape.without(0) : d.broadcastable(shape));
  return d.random.percent(70) ? fill("$.expand($)", {source, sizes(shape)})
                              : fill("$.expand_as($)", {source, d.constant(shape)});
}

Text part_of_larger(Draft& d, S shape) {
  const int dim = d.random.between(0, shape.rank());
  if (dim == shape.rank()) return fill("$[..., $]", {d.tensor(shape.with(dim, 2)), d.random.of({"0", "-1"})});
  if (d.random.percent(30)) return fill("$[$1]", {d.tensor(shape.with(dim, 2)), skip_to(dim)});
  Dims source = shape;
  source[dim] *= 2;
  if (d.random.percent(40)) {
    return fill("$[$]", {function_or_method(d, "chunk", d.tensor(source), "2, " + number(dim)),
                         number(d.random.between(0, 1))});
  }
  return fill("$[$$]", {d.tensor(source), skip_to(dim),
                        d.random.of({Text("::2"), ":" + number(shape[dim]), number(shape[dim]) + ":"})});
}

Text copied(Draft& d, S shape) {
  if (d.random.percent(30)) return function_or_method(d, "clone", d.tensor(shape));
  return d.tensor(shape) + d.random.of({".contiguous()", ".contiguous()", ".float()"});
}

/// Names a device or a type that the tensor has already.
Text moved(Draft& d, S shape) {
  if (d.random.percent(30))
    return fill("$.to($.$)", {d.tensor(shape), d.constant({}), d.random.of({"device", "dtype"})});
  return d.tensor(shape) +
         d.random.of({".to(\"cpu\")", ".cpu()", ".cuda()", ".cuda()",
                      ".to(torch.device(\"cuda\" if torch.cuda.is_available() else \"cpu\"))"});
}

Text joined(Draft& d, S shape) {
  if (shape.empty()) return "";
  const int dim = d.random.between(0, shape.rank() - 1);
  if (shape[dim] >= 1 && shape[dim] <= 3 && d.random.percent(60)) {
    Text pieces;
    for (std::int64_t i = 0; i < shape[dim]; ++i) pieces += d.tensor(shape.without(dim)) + ", ";
    return fill("torch.stack(($), $)", {pieces, number(dim)});
  }
  std::array halves{shape, shape};
  halves[0][dim] = (shape[dim] + 1) / 2;
  halves[1][dim] = shape[dim] / 2;
  return fill("torch.cat([$, $], dim=$)", {d.tensor(halves[0]), d.tensor(halves[1]), number(dim)});
}

Text from_container(Draft& d, S shape) {
  using enum Variable::Kind;
  const Variable* found =
      d.find([&](const Variable& v) { return (v.kind == List || v.kind == Deque) && v.shape == shape; });
  if (found == nullptr) return "";
  const Text name = d.use(*found);
  if (d.random.percent(70))
    return fill("($[$] if len($) > 0 else $)", {name, d.random.of({"0", "-1"}), name, d.constant(shape)});
  return fill("torch.stack([*$, $]).sum(0)", {name, d.constant(shape)});
}

}  // namespace

std::pair<Text, Dims> some_view(Draft& d, const Text& tensor, const Dims& shape) {
  const int choice = d.random.between(0, 4);
  if (shape.empty() || choice == 0)
    return {tensor + d.random.of({"[None]", ".unsqueeze(0)"}), shape.with(0, 1)};
  if (choice == 1 && shape.rank() == 2) return {tensor + ".t()", {shape[1], shape[0]}};
  if (choice == 2) return {tensor + ".reshape(-1)", {shape.numel()}};
  if (choice == 3 && shape[0] > 0) return {tensor + d.random.of({"[0]", "[-1]"}), shape.without(0)};
  Dims half = shape;
  half[0] = (shape[0] + 1) / 2;
  return {tensor + "[::2]", half};
}

std::span<const ExpressionForm> shape_forms() {
  static constexpr auto kForms = std::to_array<ExpressionForm>({
      {Feature::Views, 5, reshaped, "reshaped"},
      {Feature::Views, 4, transposed, "transposed"},
      {Feature::Views, 1, permuted, "permuted"},
      {Feature::Views, 2, expanded, "expanded"},
      {Feature::Views, 6, part_of_larger, "part_of_larger"},
      {Feature::Views, 3, copied, "copied"},
      {Feature::Types, 2, copied, "copied"},
      {Feature::Types, 2, moved, "moved"},
      {Feature::Joins, 8, joined, "joined"},
      {Feature::Containers, 8, from_container, "from_container"},
  });
  return kForms;
}

}  // namespace leakloop::generate
