// Making tensors, and their types.

#include <cmath>

#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

constexpr std::string_view kOptions = "dtype=, device=, requires_grad=";

/// The options are the last three arguments.
DType dtype_option(const Call& c, DType otherwise) { return to_dtype(c[c.arguments.size() - 3], otherwise); }

Value with_grad_option(Call& c, Value tensor) {
  if (c.flag(c.arguments.size() - 1)) c.machine().set_requires_grad(tensor, true);
  return tensor;
}

PlacementScope device_option(const Call& c, Placement otherwise = Placement::Host) {
  return {c.machine(), to_placement(c[c.arguments.size() - 2], otherwise)};
}

Value create(Call& c, Layout layout, const Initializer& initializer, Placement placement = Placement::Host) {
  const PlacementScope scope = device_option(c, placement);
  layout.dtype = dtype_option(c, layout.dtype);
  if (initializer.kind != Initializer::Kind::Sequence && !is_floating(layout.dtype)) {
    fail("random numbers must be floating point, not {}", name_of(layout.dtype));
  }
  return with_grad_option(c, c.machine().create(layout, initializer));
}

DType dtype_of_number(const Value& number) {
  if (number.is(Type::Bool)) return DType::Bool;
  return scalar(number).integral ? DType::Int64 : DType::Float32;
}

Value arange(Call& c) {
  const bool has_start = c[1].is_given();
  const double start = has_start ? c[0].to_number() : 0;
  const double step = c.number(2, 1);
  const double count = std::ceil((c[has_start ? 1 : 0].to_number() - start) / step);
  bool integral = true;
  for (const Value& bound : std::span(c.arguments).first(3)) {
    if (bound.is_opaque()) unsupported("a size cannot depend on a tensor's value");
    integral &= !bound.is(Type::Float);
  }
  if (step == 0 || !(count >= 0)) fail("arange: the bounds do not agree with the step");
  const Dims sizes =
      to_sizes(c.in, std::array{Value::whole(static_cast<std::int64_t>(std::min(count, 1e18)))});
  return create(c, Layout::contiguous(sizes, integral ? DType::Int64 : DType::Float32),
                {Initializer::Kind::Sequence, start, step});
}

/// As in `range`, the first argument is the lower bound only if all are given.
Value randint(Call& c) {
  Values given;
  std::ranges::copy_if(std::span(c.arguments).first(3), std::back_inserter(given), &Value::is_given);
  if (given.size() < 2 || !given.back().is_sequence())
    fail(ErrorKind::Type, "randint: expected bounds and a size");
  const std::int64_t low = given.size() == 3 ? given[0].to_integer() : 0;
  const std::int64_t high = given[given.size() - 2].to_integer();
  c.in.note(low, high);
  if (low >= high) fail("randint: the lower bound {} must be less than the upper, {}", low, high);
  const PlacementScope scope = device_option(c);
  const Value tensor =
      c.machine().create(Layout::contiguous(to_sizes(c.in, {&given.back(), 1}), DType::Int64),
                         Initializer::uniform(0, static_cast<double>(high) - static_cast<double>(low)));
  if (low != 0)
    run_in_place(c.in, Op::Add,
                 {tensor, c.machine().create({.dtype = DType::Int64},
                                             Initializer::constant(static_cast<double>(low)))});
  return with_grad_option(c, run(c.in, Op::Cast, {tensor}, dtype_option(c, DType::Int64)));
}

Value from_numbers(Interpreter& in, const Value& data, int depth) {
  if (data.is_tensor())
    unsupported("torch.tensor of a tensor is not in the loop language; use detach().clone()");
  if (!data.is_sequence()) {
    return in.machine().create({.dtype = dtype_of_number(data)}, Initializer::constant(data.to_number()));
  }
  if (depth == kMaxRank) unsupported("a tensor may have at most {} dimensions", kMaxRank);
  Values rows = in.elements(data);
  if (rows.empty()) return in.machine().create(Layout::contiguous({0}), {});
  for (Value& row : rows) row = from_numbers(in, row, depth + 1);
  return run_on(in, Op::Cat, rows, Along{.stack = true});
}

void add_factories(Library& library) {
  const std::string options(kOptions);
  const std::array<std::pair<std::string, Initializer>, 5> factories{{{"rand", Initializer::uniform()},
                                                                      {"randn", Initializer::normal()},
                                                                      {"zeros", Initializer::constant(0)},
                                                                      {"empty", Initializer::constant(0)},
                                                                      {"ones", Initializer::constant(1)}}};
  for (const auto& factory : factories) {
    const Initializer initializer = factory.second;
    library.function("torch." + factory.first, "*sizes, size=, " + options, [initializer](Call& c) {
      if (c[0].is_given()) c.rest.push_back(c[0]);
      if (c.rest.empty()) fail(ErrorKind::Type, "the size of the tensor is missing");
      return create(c, Layout::contiguous(to_sizes(c.in, c.rest)), initializer);
    });
    library.function("torch." + factory.first + "_like", "input, *, " + options, [initializer](Call& c) {
      return create(c, dense_like(c.tensor().layout()), initializer, c.machine().placement_of(c.tensor()));
    });
  }
  library.function("torch.full", "size, fill_value, *, " + options, [](Call& c) {
    const Layout layout = Layout::contiguous(to_sizes(c.in, c.in.elements(c[0])), dtype_of_number(c[1]));
    return create(c, layout, Initializer::constant(c[1].to_number()));
  });
  library.function("torch.randint", "low=, high=, size=, *, " + options, randint);
  library.function("torch.arange", "start, end=, step=, *, " + options, arange);
  library.function("torch.tensor", "data, *, " + options, [](Call& c) {
    const PlacementScope scope = device_option(c);
    const Value tensor = from_numbers(c.in, c[0], 0);
    return with_grad_option(c, run(c.in, Op::Cast, {tensor}, dtype_option(c, tensor.layout().dtype)));
  });
  library.function("torch.nn.Parameter", "data, requires_grad=", [](Call& c) {
    Value parameter = c.machine().detach(c.tensor());
    c.machine().set_requires_grad(parameter, c.flag(1, true));
    parameter.as<TensorObject>().is_parameter() = true;
    return parameter;
  });
}

void add_types(Library& library) {
  const std::array<std::pair<std::string, DType>, 4> types{
      {{"float", DType::Float32}, {"int", DType::Int32}, {"long", DType::Int64}, {"bool", DType::Bool}}};
  for (const auto& type : types) {
    const DType dtype = type.second;
    const Value constant = Value::whole(static_cast<int>(dtype), Type::DType);
    library.constant("torch." + type.first, constant);
    library.constant("torch." + std::string(name_of(dtype)), constant);
    library.method({Type::Tensor}, type.first, "self",
                   [dtype](Call& c) { return run(c.in, Op::Cast, {c[0]}, dtype); });
  }
  library.property(Type::Tensor, "dtype",
                   [](Call& c) { return Value::whole(static_cast<int>(c[0].layout().dtype), Type::DType); });
}

}  // namespace

Dims to_sizes(Interpreter& in, std::span<const Value> values) {
  const bool packed = values.size() == 1 && values[0].is_sequence();
  const Values unpacked = packed ? in.elements(values[0]) : Values();
  Dims sizes;
  for (const Value& value : packed ? std::span(unpacked) : values) {
    sizes.push_back(value.to_integer());
    in.note(sizes.back(), 1);
  }
  return sizes;
}

DType to_dtype(const Value& value, DType otherwise) {
  if (!value.is_given()) return otherwise;
  if (!value.is(Type::DType)) value.mismatch("a dtype");
  value.decides();
  return static_cast<DType>(value.integer);
}

void add_creation(Library& library) {
  add_factories(library);
  add_types(library);
}

}  // namespace leakloop::loop
