// What happens around every op: its shape rule, its kernel, and its place in the graph.

#include "engine/autograd/history.h"
#include "engine/autograd/observer.h"
#include "engine/ops/compute.h"
#include "engine/ops/definition.h"
#include "engine/ops/op_node.h"

namespace leakloop::engine {
namespace {

bool is_recorded(Op op, std::span<const Tensor> inputs, DType result) {
  if (!is_floating(result) || definition_of(op).derivative == nullptr) return false;
  if (op == Op::MatMul && inputs[0].context().planted(Defect::NoGradRecords)) {
    return std::ranges::any_of(inputs, &Tensor::requires_grad);
  }
  return records(inputs);
}

Tensor produce(Op op, std::span<const Tensor> inputs, const Attrs& attrs, const Outcome& outcome) {
  Context& context = inputs[0].context();
  if (outcome.kind == Outcome::Kind::View) return make_view(inputs[0], outcome.layout);
  if (outcome.kind == Outcome::Kind::Alias) {
    return Tensor(make<TensorImpl>(context, outcome.layout, inputs[0]->storage));
  }
  // A gradient is taken to be on the device, because the copies between the two are not told from other
  // clones.
  const bool follows_inputs =
      context.autograd().pass == nullptr &&
      std::ranges::all_of(inputs, [](const Tensor& input) { return input->storage->is_on_host(); });
  const Scoped<std::optional<bool>> place(context.allocates_on_host,
                                          context.allocates_on_host.value_or(follows_inputs));
  Tensor result = Tensor::allocate(context, outcome.layout, outcome.bytes);
  try {
    compute(op, inputs, attrs, result);
  } catch (const OutOfMemory&) {
    if (context.planted(Defect::OomUnwind)) result->storage.lose();
    throw;
  }
  if (outcome.bytes == outcome.shown_bytes() || context.autograd().owns_as_pytorch) return result;
  Tensor alone = Tensor::allocate(context, outcome.layout, outcome.shown_bytes());
  copy(alone, result);
  return alone;
}

void check_operands(Op op, std::span<const Tensor> inputs, const Attrs& attrs) {
  check_writable(op, LayoutList(inputs, &Tensor::layout), attrs);
  for (const Tensor& other : inputs.subspan(1)) {
    if (other->storage.get() != inputs[0]->storage.get()) continue;
    check_no_partial_overlap(inputs[0].layout(), other.layout());
  }
}

}  // namespace

Tensor apply(Op op, std::span<const Tensor> inputs, const Attrs& attrs) {
  if (inputs.empty()) fail("{}: there are no inputs", name_of(op));
  Context& context = inputs[0].context();
  ++context.autograd().operations;
  const Outcome outcome = infer(op, LayoutList(inputs, &Tensor::layout), attrs);
  const bool recorded = is_recorded(op, inputs, outcome.layout.dtype);
  if (outcome.kind == Outcome::Kind::Same) {
    if (recorded && context.planted(Defect::IdentityOpSelf)) inputs[0]->keep(inputs[0].impl());
    return inputs[0];
  }

  Tensor result = produce(op, inputs, attrs, outcome);
  if (recorded) {
    const Ref<OpNode> node = make<OpNode>(context, op, attrs);
    node->connect(inputs, result.sizes(), false);
    set_history(result, {node, 0});
    node->finish(inputs, result);
  }
  return result;
}

void apply_in_place(Op op, std::span<const Tensor> inputs, const Attrs& attrs) {
  const Tensor& self = inputs[0];
  Context& context = self.context();
  ++context.autograd().operations;
  if (records(inputs)) check_in_place(self);
  check_operands(op, inputs, attrs);

  Ref<OpNode> node;
  if (is_recorded(op, inputs, self.dtype())) {
    node = make<OpNode>(context, op, attrs);
    node->connect(inputs, self.sizes(), true);
    // A pack hook may have given an operand other data.
    if (!context.autograd().saved_tensor_hooks.empty()) check_operands(op, inputs, attrs);
  }
  compute(op, inputs, attrs, self);
  self->version.bump();
  if (Observer* observer = context.autograd().observer) observer->overwritten(self);
  if (node) {
    rebase_history(self, {node, 0}, 0);
    node->finish(inputs, self);
  }
}

Tensors split(const Tensor& tensor, std::span<const Range> ranges) {
  Tensors pieces;
  for (const Range& range : ranges) {
    pieces.push_back(apply(Op::Slice, {tensor}, range));
    if (tensor.context().autograd().grad_enabled) pieces.back()->origin = ViewOrigin::MultiOutput;
  }
  if (tensor.context().autograd().owns_as_pytorch && !pieces.empty() && pieces[0]->history.node) {
    const Ref<SiblingHooks> siblings = make<SiblingHooks>(tensor.context());
    for (const Tensor& piece : pieces) piece->history.node->siblings = siblings;
  }
  if (pieces.size() > 1 && tensor.context().planted(Defect::SiblingCycle)) {
    for (std::size_t i = 0; i < pieces.size(); ++i) pieces[i]->keep(pieces[(i + 1) % pieces.size()].impl());
  }
  return pieces;
}

}  // namespace leakloop::engine
