#include "properties/model/rows.h"

namespace leakloop::model {
namespace {

/// A tensor in a formula. Values do not matter here, so `k` stands for any Python number, and of two ops
/// that hold the same things either will do.
struct Term {
  Model& model;
  Ref<Tensor> tensor;

  Term operator()(Op op, const Attrs& attrs = {}) const {
    return {model, model.run(op, {&tensor, 1}, attrs)};
  }
  Term operator()(Op op, const Term& b, const Attrs& attrs = {}) const {
    return {model, model.run(op, std::array{tensor, b.tensor}, attrs)};
  }
  Term operator()(Op op, const Term& b, const Term& c, const Attrs& attrs) const {
    return {model, model.run(op, std::array{tensor, b.tensor, c.tensor}, attrs)};
  }
  Term operator-() const { return (*this)(Op::Neg); }
  Term operator+(const Term& b) const { return (*this)(Op::Add, b); }
  Term operator-(const Term& b) const { return (*this)(Op::Sub, b); }
  Term operator*(const Term& b) const { return (*this)(Op::Mul, b); }
  Term operator/(const Term& b) const { return (*this)(Op::Div, b); }
  Term turned() const {
    const int rank = tensor->shape.rank();
    return (*this)(Op::Transpose, Swap{rank - 2, rank - 1});
  }
};

/// One derivative being taken: of `y = op(a, b, c)`, for input `wrt`, given the gradient `g` of `y`.
struct Case {
  Term g, a, b, c, y;
  std::size_t wrt;
  const Dims& sizes;  ///< of that input
  const Attrs& attrs;

  Term k() const { return {g.model, g.model.allocate({.dtype = DType::Float64, .is_number = true})}; }
  Term zeros() const { return {g.model, g.model.allocate(Layout::contiguous(sizes))}; }
  template <class T>
  const T& get() const {
    return std::get<T>(attrs);
  }
};

using C = const Case&;

struct Row {
  Op op;
  /// For each input, the letters of the values that its formula takes.
  std::array<SavedValues, 3> takes;
  Term (*formula)(C);
  std::array<SavedValues, 3> reads = takes;  ///< those on whose elements the gradient depends
};

Term unchanged(C c) { return c.g; }
Term nothing(C c) { return c.zeros(); }
Term spread(C c) {
  return c.g(Op::Reshape, Resize{kept_sizes(c.sizes, c.get<Axes>())})(Op::Expand, Resize{c.sizes});
}

Term power(C c) {
  const Term& guarded = c.wrt == 0 ? c.b : c.a;
  const Term shifted = guarded(Op::Equal, c.k())(Op::Cast, DType::Float32) + guarded;
  return c.g * (c.wrt == 0 ? c.b * c.a(Op::Pow, shifted - c.k()) : c.y * shifted(Op::Log));
}

Term piece_of_cat(C c) {
  const auto& along = c.get<Along>();
  if (!along.stack && c.sizes == Dims{0}) return c.zeros();
  return c.g(Op::Slice, Range{along.dim, 0, along.stack ? 1 : c.sizes[along.dim], 1, along.stack});
}

Term picked(C c) {
  const int dim = c.get<Along>().dim;
  const Dims rows = c.sizes.without(dim).with(dim, 1);
  const Dims row = Dims::filled(c.sizes.rank() - 1, 1).with(dim, c.sizes[dim]);
  const Term places{c.g.model, c.g.model.allocate(Layout::contiguous(row, DType::Int64))};
  const Term mask = places(Op::Equal, c.b(Op::Reshape, Resize{rows}));
  return c.g(Op::Reshape, Resize{rows}) * mask;
}

constexpr SavedValues kAll = "abc";

// clang-format off
constexpr auto kRows = std::to_array<Row>({
    {Op::Neg, {}, [](C c) { return -c.g; }},
    {Op::Relu, {"y"}, [](C c) { return c.g(Op::ReluGrad, c.y); }},
    {Op::LeakyRelu, {"a"}, [](C c) { return c.g(Op::ReluGrad, c.a); }},
    {Op::LeakyReluInPlace, {"y"}, [](C c) { return c.g(Op::ReluGrad, c.y); }},
    {Op::Tanh, {"y"}, [](C c) { return c.g(Op::TanhGrad, c.y); }},
    {Op::Sigmoid, {"y"}, [](C c) { return c.g(Op::SigmoidGrad, c.y); }},
    {Op::Exp, {"y"}, [](C c) { return c.g * c.y; }},
    {Op::Log, {"a"}, [](C c) { return c.g / c.a; }},
    {Op::Sqrt, {"y"}, [](C c) { return c.g / (c.y * c.k()); }},
    {Op::Abs, {"a"}, [](C c) { return c.g * c.a(Op::NotEqual, c.k())(Op::Cast, DType::Float32)(Op::ReluGrad, c.a); }},
    {Op::Sin, {"a"}, [](C c) { return c.g * c.a(Op::Cos); }},
    {Op::Cos, {"a"}, [](C c) { return c.g * -c.a(Op::Sin); }},
    {Op::Clamp, {"a"}, [](C c) { return c.g(Op::ReluGrad, c.a(Op::Less, c.k())); }},
    {Op::Ceil, {}, nothing},
    {Op::Reciprocal, {"y"}, [](C c) { return -(c.g * (c.y * c.y)); }},
    {Op::PowScalar, {"a"}, [](C c) {
       const double exponent = c.get<Scalars>().first;
       return exponent == 0 ? c.zeros() : c.g * (c.a(Op::PowScalar, Scalars{exponent - 1}) * c.k());
     }},
    {Op::ScalarPow, {"ay"}, [](C c) { return c.g * (c.y * c.k()); }, {"y"}},
    {Op::Fill, {}, nothing},
    {Op::Clone, {}, unchanged},
    {Op::Contiguous, {}, unchanged},
    {Op::Cast, {}, unchanged},
    {Op::Add, {}, unchanged},
    {Op::Sub, {}, [](C c) { return c.wrt == 0 ? c.g : -c.g; }},
    {Op::Mul, {"b", "a"}, [](C c) { return c.g * (c.wrt == 0 ? c.b : c.a); }},
    {Op::Div, {"b", "ab"}, [](C c) { return c.wrt == 0 ? c.g / c.b : -(c.g * (c.a / c.b / c.b)); }},
    {Op::Pow, {"aby", "aby"}, power, {"ab", "ay"}},
    {Op::Copy, {}, [](C c) { return c.wrt == 0 ? c.zeros() : c.g; }},
    {Op::ReluGrad, {"b", "b"}, [](C c) { return c.wrt == 0 ? c.g(Op::ReluGrad, c.b) : c.zeros(); }, {"b"}},
    {Op::TanhGrad, {"ab", "ab"}, [](C c) { return c.wrt == 0 ? c.g(Op::TanhGrad, c.b) : c.g * c.b * c.k() * c.a; }, {"b", "ab"}},
    {Op::SigmoidGrad, {"ab", "ab"}, [](C c) {
       if (c.wrt == 0) return c.g(Op::SigmoidGrad, c.b);
       const Term slope = c.b * c.k() + c.k();
       return c.g * c.a * slope;
     }, {"b", "ab"}},

    {Op::Sum, {}, spread},
    {Op::Mean, {}, [](C c) { return spread(c) / c.k(); }},
    {Op::MseLoss, {"ab", "ab"}, [](C c) { return (c.a - c.b) * c.k() * c.g; }},
    {Op::Softmax, {"y"}, [](C c) {
       const Term weighted = c.g * c.y;
       return weighted - c.y * weighted(Op::Sum, Axes{1U << static_cast<unsigned>(c.get<Along>().dim), true});
     }},
    {Op::LogSoftmax, {"y"}, [](C c) {
       const Term shares = c.y(Op::Exp);
       return c.g - shares * c.g(Op::Sum, Axes{1U << static_cast<unsigned>(c.get<Along>().dim), true});
     }},
    {Op::Pick, {"ab"}, picked, {"b"}},
    {Op::Gather, {"b"}, [](C c) { return c.g(Op::Scatter, c.b, c.attrs); }},
    {Op::Scatter, {"b"}, [](C c) { return c.g(Op::Gather, c.b, c.attrs); }},
    {Op::Cat, {}, piece_of_cat},

    {Op::Reshape, {}, [](C c) { return c.g(Op::Reshape, Resize{c.sizes}); }},
    {Op::Transpose, {}, [](C c) { return c.g(Op::Transpose, c.attrs); }},
    {Op::Expand, {}, unchanged},
    {Op::Slice, {}, [](C c) { return c.g(Op::Embed, region_of(c.get<Range>(), c.sizes)); }},
    {Op::Restride, {}, unchanged},
    {Op::Extract, {}, [](C c) {
       const Axes repeated = repeated_axes(c.get<Region>());
       return (repeated.mask == 0 ? c.g : c.g(Op::Sum, repeated))(Op::Embed, c.attrs);
     }},
    {Op::Embed, {}, [](C c) {
       Region region = c.get<Region>();
       region.sizes = c.sizes;
       return c.g(Op::Restride, region)(Op::Extract, region);
     }},

    {Op::MatMul, {"b", "a"}, [](C c) { return c.wrt == 0 ? c.g(Op::MatMul, c.b.turned()) : c.a.turned()(Op::MatMul, c.g); }},
    {Op::Conv, {"ab", "ab", "ab"}, [](C c) {
       return c.g(std::array{Op::ConvInputGrad, Op::ConvWeightGrad, Op::ConvBiasGrad}[c.wrt], c.a, c.b, c.attrs);
     }, {"b", "a"}},
    {Op::ConvInputGrad, {kAll, kAll, kAll}, [](C c) {
       if (c.wrt == 1) return c.zeros();
       return c.wrt == 0 ? c.g(Op::Conv, c.c, c.attrs) : c.a(Op::ConvWeightGrad, c.g, c.c, c.attrs);
     }, {"c", "", "a"}},
    {Op::ConvWeightGrad, {kAll, kAll, kAll}, [](C c) {
       if (c.wrt == 2) return c.zeros();
       return c.wrt == 0 ? c.b(Op::Conv, c.g, c.attrs) : c.a(Op::ConvInputGrad, c.b, c.g, c.attrs);
     }, {"b", "a"}},
    {Op::ConvBiasGrad, {kAll, kAll, kAll}, [](C c) {
       return c.wrt == 0 ? c.g(Op::Reshape, Resize{{-1, 1, 1}})(Op::Expand, Resize{c.sizes}) : c.zeros();
     }, {""}},
    {Op::AvgPool, {"a"}, [](C c) { return c.g(Op::AvgPoolGrad, c.a, c.attrs); }, {""}},
    {Op::AvgPoolGrad, {}, [](C c) { return c.wrt == 0 ? c.g(Op::AvgPool, c.attrs) : c.zeros(); }},
});
// clang-format on

const Row& row_of(Op op) {
  static constexpr auto kByOp = [] {
    std::array<const Row*, kOpCount> index{};
    for (const Row& row : kRows) index[static_cast<std::size_t>(row.op)] = &row;
    return index;
  }();
  const Row* row = kByOp[static_cast<std::size_t>(op)];
  if (row == nullptr) throw std::logic_error(fmt::format("the model has no row for {}", name_of(op)));
  return *row;
}

bool has_constant_slope(const Node& node) {
  const auto is = [&](double value) { return std::get<Scalars>(node.attrs()).first == value; };
  switch (node.op) {
    case Op::LeakyRelu:
    case Op::LeakyReluInPlace:
    case Op::ReluGrad: return std::holds_alternative<Scalars>(node.attrs()) && is(1);
    case Op::PowScalar: return is(0) || is(1);
    default: return false;
  }
}

}  // namespace

SavedValues saved_values(const Node& node) {
  const Row& row = row_of(node.op);
  SavedValues needed;
  bool leads_somewhere = false;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i].port.node) continue;
    leads_somewhere = true;
    if (i < row.takes.size()) needed.bits |= row.takes[i].bits;
  }
  if (leads_somewhere) return needed;
  // A view made under no_grad leads nowhere. With only such inputs, what every gradient takes is still saved.
  for (const SavedValues& taken : row.takes) {
    if (taken.bits != 0) needed.bits = needed.bits == 0 ? taken.bits : needed.bits & taken.bits;
    if (taken.bits != 0 && needed.bits == 0) break;
  }
  return needed;
}

SavedValues read_values(const Node& node) {
  const Row& row = row_of(node.op);
  SavedValues read;
  for (std::size_t i = 0; i < std::min(node.inputs.size(), row.reads.size()); ++i) {
    if (node.inputs[i].port.node) read.bits |= row.reads[i].bits;
  }
  return has_constant_slope(node) ? SavedValues() : read;
}

Ref<Tensor> derive(Model& model, const Node& node, const Tensors& saved, const Ref<Tensor>& grad,
                   std::size_t input) {
  const auto term = [&](std::size_t i) { return Term{model, i < saved.size() ? saved[i] : Ref<Tensor>()}; };
  const Case taken{
      {model, grad}, term(0), term(1), term(2), term(node.inputs.size()), input, *node.inputs[input].sizes,
      node.attrs()};
  return row_of(node.op).formula(taken).tensor;
}

}  // namespace leakloop::model
