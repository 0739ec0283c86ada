#pragma once

// Tensor operations that several parts of the library build on. As in PyTorch, where much of this is Python,
// they are composed of the primitives that a machine has.

#include "properties/loop/library/library.h"

namespace leakloop::loop {

constexpr auto kTensor = Type::Tensor;

/// Notes whatever the machine records during its life, for the operations that must record nothing.
class Unrecorded {
 public:
  Unrecorded(Interpreter& in, bool applies)
      : in_(in), before_(applies ? in.machine().usage().recorded : -1) {}
  Unrecorded(const Unrecorded&) = delete;
  Unrecorded& operator=(const Unrecorded&) = delete;
  ~Unrecorded() {
    if (before_ >= 0) in_.step().recorded_without_grad += in_.machine().usage().recorded - before_;
  }

 private:
  Interpreter& in_;
  std::int64_t before_;
};

/// Throws LimitExceeded unless the machine has all the ops and modes of `Machine::kRevision`.
void require_current_machine(Interpreter& in, std::string_view feature);
/// Throws if inference mode has made one of these inputs of an op, and that matters.
void check_inference_tensors(Interpreter& in, std::span<const Value> inputs, bool writes_first);

inline Value run_on(Interpreter& in, Op op, std::span<const Value> inputs, const Attrs& attrs = {}) {
  if (in.inference == Interpreter::Inference::Off) check_inference_tensors(in, inputs, false);
  if (in.machine().grad_enabled())
    return in.machine().apply(op, inputs, attrs);  // see Note [Cheap unwinding]
  const Unrecorded guard(in, true);
  return in.machine().apply(op, inputs, attrs);
}
inline Value run(Interpreter& in, Op op, std::initializer_list<Value> inputs, const Attrs& attrs = {}) {
  return run_on(in, op, inputs, attrs);
}
/// Returns the first input.
inline Value run_in_place(Interpreter& in, Op op, std::initializer_list<Value> inputs,
                          const Attrs& attrs = {}) {
  if (in.inference == Interpreter::Inference::Off) check_inference_tensors(in, inputs, true);
  const Unrecorded guard(in, !in.machine().grad_enabled());
  in.machine().apply_in_place(op, inputs, attrs);
  return *inputs.begin();
}
inline Value run(Interpreter& in, Op op, std::initializer_list<Value> inputs, const Attrs& attrs,
                 bool in_place) {
  return in_place ? run_in_place(in, op, inputs, attrs) : run(in, op, inputs, attrs);
}

inline Value reshape(Interpreter& in, const Value& tensor, const Dims& sizes,
                     Resize::Mode mode = Resize::Mode::ViewOrCopy) {
  return run(in, Op::Reshape, {tensor}, Resize{sizes, mode});
}
/// Swaps the last two dimensions.
inline Value transposed(Interpreter& in, const Value& tensor) {
  return run(in, Op::Transpose, {tensor},
             Swap{std::max(tensor.rank() - 2, 0), std::max(tensor.rank() - 1, 0)});
}

/// A tensor as it is, or a Python number as a tensor.
Value operand(Interpreter& in, const Value& value);
Scalars scalar(const Value& number);
/// `tensor op number`, or the same in place.
inline Value combine(Interpreter& in, Op op, const Value& tensor, double number, bool in_place = false) {
  return run(in, op, {tensor, operand(in, Value::fraction(number))}, {}, in_place);
}
/// A GPU is imitated only for its memory, so there no more is computed than PyTorch allocates.
inline bool is_on_gpu(Interpreter& in) { return in.machine().hardware() != Hardware::Cpu; }
/// `a op b` or `a op= b`, where at least one side is a tensor.
Value tensor_operator(Interpreter& in, Operator op, const Value& a, const Value& b, bool in_place);
Value leaky_relu(Interpreter& in, const Value& input, double slope, bool in_place);

/// From integers, or from one sequence of them.
Dims to_sizes(Interpreter& in, std::span<const Value> values);
DType to_dtype(const Value& value, DType otherwise);
/// Of a tensor, or of a sequence of tensors.
Values to_tensors(Interpreter& in, const Value& value);

Value index_tensor(Interpreter& in, const Value& tensor, const Value& index);
void assign_to_tensor(Interpreter& in, const Value& tensor, const Value& index, const Value& value);
Values chunk(Interpreter& in, const Value& tensor, std::int64_t count, std::int64_t dim);

Value matmul(Interpreter& in, const Value& a, const Value& b);
/// `bias` may be None.
Value linear(Interpreter& in, const Value& input, const Value& weight, const Value& bias);
Value conv2d(Interpreter& in, const Value& input, const Value& weight, const Value& bias, Window window);
/// From arguments that are each an integer, a pair or left out. The stride defaults to `default_stride`.
Window to_window(Interpreter& in, const Value& kernel, const Value& stride, const Value& padding,
                 const Value& default_stride);
/// Where a `device` argument says that a tensor is.
Placement to_placement(const Value& device, Placement otherwise);

/// Of a layer, and of the layers in it.
Values parameters_of(Interpreter& in, const Value& layer);
void zero_grad(Interpreter& in, std::span<const Value> parameters, bool set_to_none);

}  // namespace leakloop::loop
