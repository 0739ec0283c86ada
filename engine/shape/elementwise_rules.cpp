#include "engine/shape/families.h"

namespace leakloop::rules {
namespace {

DType with_scalars(DType dtype, const Scalars& scalars) {
  if (!scalars.integral) return DType::Float32;
  return dtype == DType::Bool ? DType::Int64 : dtype;
}

DType result_type(Op op, Layouts inputs, const Attrs& attrs) {
  const DType first = inputs[0]->dtype;
  switch (op) {
    case Op::Neg:
    case Op::Relu:
    case Op::Abs:
    case Op::Ceil:
    case Op::Sub: refuse_bool(op, inputs); return promote(inputs);
    case Op::LeakyRelu:
    case Op::LeakyReluInPlace: require_floating(op, *inputs[0]); return first;
    case Op::PowScalar: {
      const auto& exponent = std::get<Scalars>(attrs);
      if (!is_floating(first) && exponent.integral && exponent.first < 0) {
        fail("Pow: integers cannot be raised to a negative integer power");
      }
      return with_scalars(first, exponent);
    }
    case Op::ScalarPow:
    case Op::Clamp: return with_scalars(first, std::get<Scalars>(attrs));
    case Op::Fill:
    case Op::Clone:
    case Op::Copy: return first;
    case Op::Cast: return std::get<DType>(attrs);
    case Op::Add:
    case Op::Mul:
    case Op::Pow: return promote(inputs);
    default: return op >= Op::Less && op <= Op::NotEqual ? DType::Bool : DType::Float32;
  }
}

}  // namespace

Outcome elementwise(Op op, Layouts inputs, const Attrs& attrs) {
  const Layout& first = *inputs[0];
  if (op == Op::Contiguous) {
    if (first.is_contiguous()) return {first, Outcome::Kind::Same};
    return fresh(Layout::contiguous(first.sizes, first.dtype));
  }
  const DType dtype = result_type(op, inputs, attrs);
  if (op == Op::Cast && dtype == first.dtype) return {first, Outcome::Kind::Same};
  if (inputs.size() == 1 || inputs[1]->sizes == first.sizes)
    return fresh(dense_like(inputs, first.sizes, dtype));
  return fresh(dense_like(inputs, broadcast(first.sizes, inputs[1]->sizes), dtype));
}

}  // namespace leakloop::rules
