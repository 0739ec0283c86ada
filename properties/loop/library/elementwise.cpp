// Elementwise ops: as operators, functions, methods and in place.

#include <cmath>

#include "properties/loop/library/protocols.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

using Form = std::function<Value(Call&, bool in_place)>;

/// `torch.name`, `tensor.name` and `tensor.name_`.
void add_forms(Library& library, const std::string& name, std::string_view parameters, const Form& form) {
  library.tensor_function(name, parameters, [form](Call& c) { return form(c, false); });
  library.mutator({Type::Tensor}, name + "_", parameters, [form](Call& c) { return form(c, true); });
}

Op op_of(Operator op) {
  switch (op) {
    case Operator::Add: return Op::Add;
    case Operator::Sub: return Op::Sub;
    case Operator::Mul: return Op::Mul;
    case Operator::Div: return Op::Div;
    case Operator::Pow: return Op::Pow;
    case Operator::Less: return Op::Less;
    case Operator::LessEqual: return Op::LessEqual;
    case Operator::Greater: return Op::Greater;
    case Operator::GreaterEqual: return Op::GreaterEqual;
    case Operator::Equal: return Op::Equal;
    case Operator::NotEqual: return Op::NotEqual;
    default: unsupported("'{}' on a tensor is not in the loop language", spelling(op));
  }
}

Value clamp(Call& c, bool in_place) {
  if (!c[1].is_given() && !c[2].is_given()) fail("clamp: at least one of min and max must be given");
  const auto integral = [&](std::size_t i) { return !c[i].is_given() || scalar(c[i]).integral; };
  const Scalars bounds{c.number(1, -HUGE_VAL), c.number(2, HUGE_VAL), integral(1) && integral(2)};
  return run(c.in, Op::Clamp, {c.tensor()}, bounds, in_place);
}

void add_unary(Library& library) {
  const std::array<std::pair<std::string, Op>, 12> ops{{{"relu", Op::Relu},
                                                        {"abs", Op::Abs},
                                                        {"sqrt", Op::Sqrt},
                                                        {"tanh", Op::Tanh},
                                                        {"sigmoid", Op::Sigmoid},
                                                        {"exp", Op::Exp},
                                                        {"log", Op::Log},
                                                        {"sin", Op::Sin},
                                                        {"cos", Op::Cos},
                                                        {"ceil", Op::Ceil},
                                                        {"neg", Op::Neg},
                                                        {"reciprocal", Op::Reciprocal}}};
  for (const auto& entry : ops) {
    const Op op = entry.second;
    const auto form = [op](Call& c, bool in_place) {
      if (op == Op::Abs || op == Op::Sqrt) require_current_machine(c.in, name_of(op));
      return run(c.in, op, {c.tensor()}, {}, in_place);
    };
    add_forms(library, entry.first, "input", form);
    library.function("torch." + entry.first + "_", "input", [form](Call& c) { return form(c, true); });
    if (op != Op::Relu && op != Op::Tanh && op != Op::Sigmoid) continue;
    library.function("torch.nn.functional." + entry.first, op == Op::Relu ? "input, inplace=" : "input",
                     [op](Call& c) { return run(c.in, op, {c.tensor()}, {}, op == Op::Relu && c.flag(1)); });
  }
  library.function("torch.nn.functional.leaky_relu", "input, negative_slope=, inplace=", [](Call& c) {
    return leaky_relu(c.in, c.tensor(), c.number(1, 0.01), c.flag(2));
  });
  library.function("torch.nn.functional.leaky_relu_", "input, negative_slope=", [](Call& c) {
    return leaky_relu(c.in, c.tensor(), c.number(1, 0.01), true);
  });
  add_forms(library, "clamp", "input, min=, max=", clamp);
}

void add_binary(Library& library) {
  using enum Operator;
  const std::array<std::pair<std::string, Operator>, 11> ops{{{"add", Add},
                                                              {"sub", Sub},
                                                              {"mul", Mul},
                                                              {"div", Div},
                                                              {"pow", Pow},
                                                              {"lt", Less},
                                                              {"le", LessEqual},
                                                              {"gt", Greater},
                                                              {"ge", GreaterEqual},
                                                              {"eq", Equal},
                                                              {"ne", NotEqual}}};
  for (const auto& entry : ops) {
    const Operator op = entry.second;
    const bool scales = op == Add || op == Sub;
    const Form form = [op, scales](Call& c, bool in_place) {
      if (!c[0].is_tensor() && !c[1].is_tensor()) c[0].mismatch("a tensor");
      if (op == Div && c[0].is_number()) return run(c.in, Op::Div, {operand(c.in, c[0]), c[1]});
      const bool scaled = scales && c[2].is_given();
      return tensor_operator(c.in, op, c[0], scaled ? binary(c.in, Mul, c[1], c[2]) : c[1], in_place);
    };
    if (is_comparison(op)) {
      library.tensor_function(entry.first, "input, other", [form](Call& c) { return form(c, false); });
    } else if (op == Pow) {
      add_forms(library, entry.first, "input, exponent", form);
    } else {
      add_forms(library, entry.first, scales ? "input, other, *, alpha=" : "input, other", form);
    }
  }
}

void add_copies(Library& library) {
  library.tensor_function("clone", "input", [](Call& c) { return run(c.in, Op::Clone, {c.tensor()}); });
  library.method({kTensor}, "contiguous", "self", [](Call& c) { return run(c.in, Op::Contiguous, {c[0]}); });
  library.mutator({kTensor}, "zero_", "self",
                  [](Call& c) { return run_in_place(c.in, Op::Fill, {c[0]}, Scalars{}); });
  library.mutator({kTensor}, "fill_", "self, value",
                  [](Call& c) { return run_in_place(c.in, Op::Fill, {c[0]}, scalar(c[1])); });
  library.mutator({kTensor}, "copy_", "self, other",
                  [](Call& c) { return run_in_place(c.in, Op::Copy, {c[0], operand(c.in, c[1])}); });
}

}  // namespace

Scalars scalar(const Value& number) {
  return {.first = number.to_number(), .integral = number.is_integer() || number.is(Type::OpaqueInt)};
}

Value operand(Interpreter& in, const Value& value) {
  if (value.is_tensor()) return value;
  if (!value.is_number()) value.mismatch("a tensor or a number");
  DType dtype = scalar(value).integral ? DType::Int64 : DType::Float64;
  if (value.is(Type::Bool)) dtype = DType::Bool;
  const PlacementScope scope(in.machine(), Placement::Host);
  return in.machine().create({.dtype = dtype, .is_number = true}, Initializer::constant(value.to_number()));
}

Value tensor_operator(Interpreter& in, Operator op, const Value& a, const Value& b, bool in_place) {
  if (op == Operator::MatMul) return matmul(in, a.to_tensor(), b.to_tensor());
  // A constant exponent selects a formula, which a number out of a tensor must not do.
  if (op == Operator::Pow && b.is_number() && !b.is_opaque())
    return run(in, Op::PowScalar, {a}, scalar(b), in_place);
  if (op == Operator::Pow && a.is_number()) return run(in, Op::ScalarPow, {b}, scalar(a));
  if (op == Operator::Div && a.is_number())
    return run(in, Op::Mul, {run(in, Op::Reciprocal, {b}), operand(in, a)});
  return run(in, op_of(op), {operand(in, a), operand(in, b)}, {}, in_place);
}

Value leaky_relu(Interpreter& in, const Value& input, double slope, bool in_place) {
  if (in_place && slope < 0)
    unsupported("an in-place leaky_relu with a negative slope is not in the loop language");
  return run(in, in_place ? Op::LeakyReluInPlace : Op::LeakyRelu, {input}, Scalars{slope}, in_place);
}

void add_elementwise(Library& library) {
  add_unary(library);
  add_binary(library);
  add_copies(library);
}

}  // namespace leakloop::loop
