// Subclasses of `torch.autograd.Function`, and their `ctx`.

#include "properties/loop/library/classes.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

struct FunctionContext final : Record {
  explicit FunctionContext(Heap& heap) : Record(heap, "ctx") {}

  void visit(HoldVisitor& visitor) override {
    Record::visit(visitor);
    for (Value& tensor : to_save) visitor("to_save", tensor.hold);
    for (Value& tensor : dirty) visitor("dirty", tensor.hold);
  }

  Values to_save;
  Values dirty;
  Values needs_input_grad;
  const std::function<Values()>* saved = nullptr;  ///< set while backward runs
};

Values only_tensors(Values values) {
  for (Value& value : values) {
    if (!value.is_tensor()) value = Value::none();
  }
  return values;
}

Values tensors_or_none(Values values) {
  for (const Value& value : values) {
    if (value.is_given()) value.to_tensor();
  }
  return values;
}

Values as_several(const Value& result) {
  return result.is(Type::Tuple) ? result.as<Sequence>().values() : Values{result};
}

class FunctionBackward final : public BackwardCallback {
 public:
  FunctionBackward(Heap& heap, Interpreter& in, Value function, Value context)
      : BackwardCallback(heap), in_(in), function_(std::move(function)), context_(std::move(context)) {}

  void visit(HoldVisitor& visitor) override {
    visitor("ctx", context_.hold);
    visitor("class", function_.hold);
  }
  Values call(Values grads, const std::function<Values()>& saved) override {
    const Value backward = function_.as<Record>().get("backward");
    if (backward.is(Type::Unbound)) fail("this Function has no backward");
    auto& context = context_.as<FunctionContext>();
    const Finally restore(
        [&context, outer = std::exchange(context.saved, &saved)] { context.saved = outer; });
    grads.insert(grads.begin(), context_);
    return tensors_or_none(as_several(in_.call_back(backward, grads)));
  }

 private:
  Interpreter& in_;
  Value function_;
  Value context_;
};

Value apply_function(Call& c) {
  if (c[0].as<Class>().root() != Class::Root::Function)
    unsupported("`apply` on a module is not in the loop language");
  const Value forward = c[0].as<Record>().get("forward");
  if (forward.is(Type::Unbound)) fail("this Function has no forward");
  const Ref<FunctionContext> context = c.in.heap().make<FunctionContext>();
  for (const Value& input : c.rest) {
    context->needs_input_grad.push_back(
        Value::boolean(input.is_tensor() && c.machine().requires_grad(input)));
  }
  Value result;
  Values outputs = c.machine().apply_function(c[0].hold.object(), only_tensors(c.rest), [&] {
    Values arguments = c.rest;
    arguments.insert(arguments.begin(), {Type::Context, context});
    result = c.in.call(forward, arguments);
    return Forwarded{only_tensors(as_several(result)), std::exchange(context->to_save, {}),
                     std::exchange(context->dirty, {}),
                     c.in.heap().make<FunctionBackward>(c.in, c[0], arguments[0])};
  });
  const Values returned = as_several(result);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].is_tensor()) outputs[i] = returned[i];
  }
  return result.is(Type::Tuple) ? c.in.sequence(Type::Tuple, std::move(outputs)) : outputs[0];
}

}  // namespace

void add_custom_functions(Library& library) {
  library.function("torch.autograd.Function", "", {}).is_base_class = true;
  library.mutator({Type::Class}, "apply", "self, *args", apply_function);
  library.mutator({Type::Context}, "save_for_backward", "self, *tensors", [](Call& c) {
    c[0].as<FunctionContext>().to_save = tensors_or_none(c.rest);
    return Value::none();
  });
  library.mutator({Type::Context}, "mark_dirty", "self, *tensors", [](Call& c) {
    c[0].as<FunctionContext>().dirty = to_tensors(c.in, c.in.sequence(Type::Tuple, c.rest));
    return Value::none();
  });
  library.property(Type::Context, "saved_tensors", [](Call& c) {
    const auto* saved = c[0].as<FunctionContext>().saved;
    if (saved == nullptr) unsupported("ctx.saved_tensors outside backward is not in the loop language");
    return c.in.sequence(Type::Tuple, (*saved)());
  });
  library.property(Type::Context, "needs_input_grad", [](Call& c) {
    return c.in.sequence(Type::Tuple, c[0].as<FunctionContext>().needs_input_grad);
  });
}

}  // namespace leakloop::loop
