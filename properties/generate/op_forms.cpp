// Expressions that compute: elementwise ops, products, reductions, and changes of type.

#include "properties/generate/draft.h"

namespace leakloop::generate {
namespace {

using S = const Dims&;

Text arithmetic(Draft& d, S shape) {
  std::array operands{d.tensor(shape), d.tensor(d.broadcastable(shape))};
  if (d.random.percent(50)) std::swap(operands[0], operands[1]);
  if (d.random.percent(15))
    return function_or_method(d, d.random.of({"add", "sub", "mul", "div", "pow"}), operands[0], operands[1]);
  return fill("($ $ $)",
              {operands[0], d.random.of({"+", "+", "+", "*", "*", "*", "-", "/", "**"}), operands[1]});
}

Text with_number(Draft& d, S shape) {
  if (d.random.percent(10)) return fill("(-$)", {d.tensor(shape)});
  const Text op = d.random.of({"+", "-", "*", "*", "/", "**"});
  return d.random.percent(70) ? fill("($ $ $)", {d.tensor(shape), op, d.scalar()})
                              : fill("($ $ $)", {d.scalar(), op, d.tensor(shape)});
}

Text activation(Draft& d, S shape) {
  const Text operand = d.tensor(shape);
  if (d.random.percent(20))
    return fill(
        d.random.of({"F.relu($)", "F.leaky_relu($)", "F.leaky_relu($, 0.2)", "F.tanh($)", "F.sigmoid($)"}),
        {operand});
  return function_or_method(d, d.random.of({"relu", "tanh", "sigmoid", "exp"}), operand);
}

Text other_function(Draft& d, S shape) {
  const Text operand = d.tensor(shape);
  if (d.random.percent(20))
    return function_or_method(d, "clamp", operand, d.random.of({"0.2, 0.8", "min=0", "max=1"}));
  return function_or_method(d, d.random.of({"log", "sin", "cos", "ceil", "neg", "reciprocal", "abs", "sqrt"}),
                            operand);
}

Text product(Draft& d, S shape) {
  const std::int64_t inner = d.size();
  const int rank = shape.rank();
  if (d.random.percent(15) || rank == 0)
    return fill("($ @ $)", {d.tensor(shape.with(rank, inner)), d.tensor({inner})});
  Dims left = shape;
  left[rank - 1] = inner;
  Dims right{inner, shape.back()};
  if (rank == 2 && d.random.percent(25)) {
    const Text first = d.tensor(left);
    return function_or_method(d, d.random.of({"mm", "mm", "matmul"}), first, d.tensor(right));
  }
  if (rank <= 3 && d.random.percent(15)) {
    return fill("F.linear($, $$)", {d.tensor(left), d.tensor({shape.back(), inner}),
                                    d.random.percent(50) ? ", " + d.tensor({shape.back()}) : ""});
  }
  if (rank == 3 && d.random.percent(50)) {
    right = right.with(0, shape[0]);
    if (d.random.percent(30)) {
      const Text first = d.tensor(left);
      return function_or_method(d, "bmm", first, d.tensor(right));
    }
    if (d.random.percent(40)) left = left.without(0);
  }
  return fill("($ @ $)", {d.tensor(left), d.tensor(right)});
}

Text reduction(Draft& d, S shape) {
  const Text name = d.random.of({"sum", "mean"});
  if (shape.empty() && d.random.percent(80)) return function_or_method(d, name, d.tensor(d.shape()));
  const int dim = d.random.between(0, shape.rank());
  if (dim < shape.rank() && shape[dim] == 1) {
    Dims source = shape;
    source[dim] = d.size();
    return function_or_method(d, name, d.tensor(source), fill("$, keepdim=True", {number(dim)}));
  }
  return function_or_method(d, name, d.tensor(shape.with(dim, d.size())), "dim=" + number(dim));
}

Text along_rows(Draft& d, S shape) {
  const Text dim = number(d.random.between(-1, std::max(shape.rank() - 1, 0)));
  if (d.random.percent(15)) return fill("F.softmax($, dim=$)", {d.tensor(shape), dim});
  if (d.random.percent(40)) return function_or_method(d, "softmax", d.tensor(shape), "dim=" + dim);
  const Text options = dim + d.random.of({"", ", descending=True"});
  const Text sorted = function_or_method(d, "sort", d.tensor(shape), options);
  return sorted + d.random.of({"[0]", ".values"});
}

Text loss(Draft& d, S shape) {
  if (!shape.empty()) return fill("F.mse_loss($, $, reduction=\"none\")", {d.tensor(shape), d.tensor(shape)});
  const Dims source = d.shape();
  return fill("F.mse_loss($, $$)",
              {d.tensor(source), d.tensor(source), d.random.of({"", ", reduction=\"sum\""})});
}

Text cross_entropy(Draft& d, S shape) {
  const bool is_reduced = shape.empty() && d.random.percent(85);
  const Dims rows = is_reduced ? d.shape() : shape;
  const std::int64_t classes = std::max<std::int64_t>(d.size(), 1);
  const Dims scores = rows.with(std::min(rows.rank(), 1), classes);
  const Text input = d.tensor(scores);
  const bool has_probabilities = d.random.percent(20);
  const Text target = has_probabilities
                          ? d.tensor(scores)
                          : fill("torch.randint($, [$])", {number(classes), rows.empty() ? "" : sizes(rows)});
  Text options = is_reduced ? d.random.of({"", "", "reduction=\"sum\""}) : "reduction=\"none\"";
  if (options.empty() && !has_probabilities && d.random.percent(20)) options = "ignore_index=0";
  if (!d.has(Feature::Layers)) return fill("F.cross_entropy($, $, $)", {input, target, options});
  const Text layer =
      d.declare_in_set_up({d.fresh_name("m"), Variable::Kind::Layer}, "nn.CrossEntropyLoss(" + options + ")")
          .name;
  return fill("$($, $)", {layer, input, target});
}

Text dropped_out(Draft& d, S shape) {
  if (d.has(Feature::InPlace) && d.random.percent(30))
    return fill("F.dropout($ * 2, inplace=True)", {d.tensor(shape)});
  return fill("F.dropout($$)",
              {d.tensor(shape), d.random.of({"", "", ", 0.1", ", 0", ", 1", ", training=False"})});
}

/// An integer or bool tensor.
Text discrete(Draft& d, S shape) {
  return d.untracked([&] {
    switch (d.random.between(0, 6)) {
      case 6: return fill("torch.randint(-1, 3, [$])", {shape.empty() ? "" : sizes(shape)});
      case 0: return function_or_method(d, "argmax", d.tensor(shape.with(0, 2)), "dim=0");
      case 1: return fill("($.$() + 1)", {d.tensor(shape), d.random.of({"int", "long", "bool"})});
      case 2: return fill("$.sort()$", {d.tensor(shape), d.random.of({"[1]", ".indices"})});
      case 3:
        return fill("torch.arange($, dtype=torch.$).view($)",
                    {number(shape.numel()), d.random.of({"int32", "int64", "int", "long"}), sizes(shape)});
      case 4: {
        const Text name = d.random.of({"lt", "le", "gt", "ge", "eq", "ne"});
        const Text first = d.tensor(shape);
        return function_or_method(d, name, first, d.random.percent(50) ? d.scalar() : d.tensor(shape));
      }
      default:
        return fill("($ $ $)", {d.tensor(shape), d.random.of({"<", "<=", ">", ">=", "==", "!="}),
                                d.random.percent(50) ? d.scalar() : d.tensor(shape)});
    }
  });
}

Text mixed_types(Draft& d, S shape) {
  if (d.random.percent(50)) return fill("($ * $)", {d.tensor(shape), discrete(d, shape)});
  return discrete(d, shape) +
         d.random.of({".float()", ".to(torch.float32)", ".to(torch.bool).to(torch.float)"});
}

Text from_numbers(Draft& d, S shape) {
  if (d.random.percent(40)) return fill("torch.empty($)", {sizes(shape)});
  if (d.random.percent(50))
    return fill("torch.full($, 0.5)", {shape.empty() ? "()" : "[" + sizes(shape) + "]"});
  if (shape.rank() != 1 || shape[0] < 1 || shape[0] > 4) return shape.empty() ? "torch.tensor(0.5)" : "";
  Text values = "0.5";
  for (std::int64_t i = 1; i < shape[0]; ++i) values += ", " + d.scalar();
  return fill("torch.tensor([$])", {values});
}

/// Multiplies by a number that Python computes.
Text with_computed_number(Draft& d, S shape) {
  const Variable* other = d.find([](const Variable& v) { return v.kind == Variable::Kind::Tensor; });
  const Text factor =
      other != nullptr && d.random.percent(60)
          ? fill(d.random.of({"$.dim()", "$.numel()", "torch.numel($)", "len($.size())", "sum($.shape)"}),
                 {other->name})
          : fill(d.random.of({"min($, 2)", "max($, 1)", "float($)", "int($)"}), {d.counter});
  return fill("($ * $)", {d.tensor(shape), factor});
}

Text like(Draft& d, S shape) {
  return d.untracked([&] {
    return fill("torch.$_like($)",
                {d.random.of({"rand", "randn", "zeros", "ones", "empty"}), d.tensor(shape)});
  });
}

/// The shape that a window turns into `shape`, and the arguments after the kernel size.
std::pair<Dims, Text> before_window(Draft& d, Dims shape, int kernel) {
  const int stride = d.random.between(1, 2);
  const int padding = kernel > 2 ? d.random.between(0, 1) : 0;
  for (const int dim : {shape.rank() - 2, shape.rank() - 1})
    shape[dim] = (shape[dim] - 1) * stride + kernel - 2 * padding;
  return {shape, fill("stride=$, padding=$", {number(stride), number(padding)})};
}

Text windowed(Draft& d, S shape) {
  if (shape.empty()) return windowed(d, {1, 2, 2, 1}) + ".sum()";
  if (shape.rank() < 3 || shape.numel() == 0) return "";
  const int kernel = d.random.between(1, 3);
  auto [source, options] = before_window(d, shape, kernel);
  if (d.random.percent(30)) return fill("F.avg_pool2d($, $, $)", {d.tensor(source), number(kernel), options});
  const int channel = shape.rank() - 3;
  source[channel] = d.random.between(1, 2);
  return fill("$.conv2d($, $, $, $)", {d.random.of({"F", "F", "torch"}), d.tensor(source),
                                       d.tensor({shape[channel], source[channel], kernel, kernel}),
                                       d.random.percent(40) ? d.tensor({shape[channel]}) : "None", options});
}

Text changed_in_place(Draft& d, S shape) {
  return in_place_call(d, fill("($ * 2)", {d.tensor(shape)}), shape);
}

Text detached(Draft& d, S shape) {
  const Text source = d.untracked([&] { return d.tensor(shape); });
  return fill(d.random.of({"$.detach()", "$.detach()", "$.detach()", "torch.detach($)", "$.data", "$.data"}),
              {source});
}

}  // namespace

Text function_or_method(Draft& d, const Text& name, const Text& operand, const Text& more) {
  if (d.random.percent(50)) return fill("$.$($)", {operand, name, more});
  return fill("torch.$($$)", {name, operand, more.empty() ? "" : ", " + more});
}

Text in_place_call(Draft& d, const Text& target, const Dims& shape) {
  const auto unary = [&](std::initializer_list<const char*> names) {
    return function_or_method(d, Text(d.random.of(names)) + "_", target);
  };
  switch (d.random.between(0, 9)) {
    case 0: return fill(d.random.of({"$.zero_()", "$.fill_(1)", "$.clamp_(0, 1)", "$.pow_(2)"}), {target});
    case 1:
      return fill(
          d.random.of({"F.relu($, inplace=True)", "F.leaky_relu($, inplace=True)", "F.leaky_relu_($)"}),
          {target});
    case 2: return unary({"log", "sin", "cos", "ceil", "neg", "reciprocal", "abs", "sqrt"});
    case 3:
    case 4:
    case 5: return unary({"relu", "tanh", "sigmoid", "exp"});
    default:
      return fill("$.$_($)", {target, d.random.of({"add", "add", "sub", "mul", "mul", "div", "copy", "pow"}),
                              d.tensor(d.broadcastable(shape))});
  }
}

std::span<const ExpressionForm> op_forms() {
  static constexpr auto kForms = std::to_array<ExpressionForm>({
      {Feature::Always, 8, arithmetic, "arithmetic"},
      {Feature::Always, 5, activation, "activation"},
      {Feature::Arithmetic, 8, arithmetic, "arithmetic"},
      {Feature::Arithmetic, 8, with_number, "with_number"},
      {Feature::Activations, 10, activation, "activation"},
      {Feature::Functions, 10, other_function, "other_function"},
      {Feature::Products, 14, product, "product"},
      {Feature::Reductions, 6, reduction, "reduction"},
      {Feature::Reductions, 4, along_rows, "along_rows"},
      {Feature::Reductions, 3, loss, "loss"},
      {Feature::Reductions, 3, cross_entropy, "cross_entropy"},
      {Feature::Activations, 2, dropped_out, "dropout"},
      {Feature::Types, 6, mixed_types, "mixed_types"},
      {Feature::Types, 2, like, "like"},
      {Feature::Types, 2, from_numbers, "from_numbers"},
      {Feature::Arithmetic, 2, with_computed_number, "with_computed_number"},
      {Feature::Windows, 16, windowed, "windowed"},
      {Feature::InPlace, 5, changed_in_place, "changed_in_place"},
      {Feature::Detach, 6, detached, "detached"},
  });
  return kForms;
}

}  // namespace leakloop::generate
