// The losses, each as a function and as a layer.

#include "properties/loop/library/layer.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

using Loss = std::function<Value(Interpreter&, const Value& input, const Value& target)>;

Reduction to_reduction(const Call& c, std::size_t size_average, std::size_t reduce, std::size_t reduction) {
  if (!c.flag(reduce, true)) return Reduction::None;
  if (c[size_average].is_given() || c[reduce].is_given())
    return c.flag(size_average, true) ? Reduction::Mean : Reduction::Sum;
  const Value& name = c[reduction];
  name.decides();
  if (name.is(Type::Unbound) || name.to_text() == "mean") return Reduction::Mean;
  if (name.to_text() == "sum") return Reduction::Sum;
  if (name.to_text() != "none") fail(ErrorKind::Value, "'{}' is not a reduction", name.to_text());
  return Reduction::None;
}

Loss mean_squared_error(const Call& c, std::size_t first) {
  return [reduction = to_reduction(c, first, first + 1, first + 2)](Interpreter& in, const Value& input,
                                                                    const Value& target) {
    return run(in, Op::MseLoss, {input, target}, reduction);
  };
}

Value against_probabilities(Interpreter& in, const Value& input, const Value& target, const Along& classes,
                            Reduction reduction) {
  if (!is_floating(target.layout().dtype))
    fail("cross_entropy: a target of the input's shape must be floating point");
  const Value terms = run(in, Op::Mul, {run(in, Op::LogSoftmax, {input}, classes), target});
  const Value each =
      run(in, Op::Neg, {run(in, Op::Sum, {terms}, Axes{1U << static_cast<unsigned>(classes.dim)})});
  return reduction == Reduction::None
             ? each
             : run(in, reduction == Reduction::Mean ? Op::Mean : Op::Sum, {each}, Axes{});
}

Value against_indices(Interpreter& in, const Value& input, Value target, const Along& classes,
                      Reduction reduction) {
  const Value logarithms = run(in, Op::LogSoftmax, {input}, classes);
  if (input.rank() > 1 && target.rank() > 0 && input.sizes()[0] != target.sizes()[0]) {
    fail(ErrorKind::Value, "cross_entropy: the input has a batch of {}, and the target of {}",
         input.sizes()[0], target.sizes()[0]);
  }
  // PyTorch takes these ranks through its kernel for images, and returns a view of that result.
  const bool is_reshaped = input.rank() == 3 || input.rank() > 4;
  if (is_reshaped) target = run(in, Op::Contiguous, {target});
  const Value each = run(in, Op::Neg, {run(in, Op::Pick, {logarithms, target}, classes)});
  // PyTorch saves the sum of the weights for every reduction, though only a mean depends on it.
  const Value counted = combine(in, Op::NotEqual, target, static_cast<double>(classes.ignored));
  const Value weight = run(in, Op::Cast, {run(in, Op::Sum, {counted}, Axes{})}, DType::Float32);
  if (reduction != Reduction::Mean) run_in_place(in, Op::Fill, {weight}, Scalars{1});
  if (reduction != Reduction::None) return run(in, Op::Div, {run(in, Op::Sum, {each}, Axes{}), weight});
  const Value losses = run(in, Op::Div, {each, weight});
  return is_reshaped ? run(in, Op::Reshape, {losses}, Resize{losses.sizes(), Resize::Mode::View}) : losses;
}

Loss cross_entropy(const Call& c, std::size_t first) {
  return [reduction = to_reduction(c, first, first + 2, first + 3), ignored = c.integer(first + 1, -100)](
             Interpreter& in, const Value& input, const Value& target) {
    require_current_machine(in, "cross_entropy");
    const Along classes{.dim = wrap_dim(input.rank() == 1 ? 0 : 1, input.rank()), .ignored = ignored};
    return input.sizes() == target.sizes() ? against_probabilities(in, input, target, classes, reduction)
                                           : against_indices(in, input, target, classes, reduction);
  };
}

/// `make` reads the options from the argument `first` on.
void add_loss(Library& library, const std::string& function, const std::string& layer,
              const std::string& options, Loss (*make)(const Call&, std::size_t first)) {
  library.function("torch.nn.functional." + function, "input, target, " + options,
                   [make](Call& c) { return make(c, 2)(c.in, c.tensor(0), c.tensor(1)); });
  library.function("torch.nn." + layer, options, [make](Call& c) {
    const auto forward = [loss = make(c, 0)](Interpreter& in, const Layer&, const Value& input,
                                             const Value& target) {
      return loss(in, input.to_tensor(), target.to_tensor());
    };
    return make_layer(c, forward, 2);
  });
}

}  // namespace

void add_losses(Library& library) {
  add_loss(library, "mse_loss", "MSELoss", "size_average=, reduce=, reduction=", mean_squared_error);
  add_loss(library, "cross_entropy", "CrossEntropyLoss",
           "*, size_average=, ignore_index=, reduce=, reduction=", cross_entropy);
}

}  // namespace leakloop::loop
