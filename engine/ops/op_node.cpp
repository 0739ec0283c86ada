#include "engine/ops/op_node.h"

#include "engine/autograd/history.h"
#include "engine/autograd/observer.h"
#include "engine/ops/compute.h"
#include "engine/ops/definition.h"

namespace leakloop::engine {

namespace {

LEAKLOOP_NO_HINTS void lose_saved_views(Node& node, std::span<const Tensor> inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]->base) node.saved[i].lose();
  }
}

/// The result, at the start of a storage that is many times its size.
Tensor in_workspace(const Tensor& result) {
  constexpr std::int64_t kTimes = 8;
  Layout layout = result.layout();
  layout.offset = 0;
  Tensor view = Tensor::allocate(result.context(), layout, kTimes * result->storage->bytes());
  copy(view, result);
  return view;
}

}  // namespace

const Definition& definition_of(Op op) {
  static const Definitions table = [] {
    Definitions all;
    for (const auto family : {define_elementwise, define_reductions, define_views, define_products})
      family(all);
    return all;
  }();
  return table[static_cast<std::size_t>(op)];
}

unsigned OpNode::keeps() const {
  const Definition& definition = definition_of(op_);
  unsigned bits = 0;
  for (std::size_t i = 0; i < std::min(inputs.size(), definition.keeps.size()); ++i) {
    if (inputs[i].edge.node) bits |= definition.keeps[i];
  }
  if (std::ranges::any_of(inputs, [](const Input& input) { return static_cast<bool>(input.edge.node); }))
    return bits;
  // Views made under no_grad require grad, but have no edge. PyTorch still saves what all the gradients
  // share.
  for (const unsigned wanted : definition.keeps) bits |= wanted;
  for (const unsigned wanted : definition.keeps) bits &= wanted != 0 ? wanted : bits;
  return bits;
}

unsigned OpNode::reads() const {
  const Definition& definition = definition_of(op_);
  if (definition.is_linear != nullptr && definition.is_linear(std::get<Scalars>(attrs_))) return 0;
  unsigned bits = 0;
  for (std::size_t i = 0; i < std::min(inputs.size(), definition.reads.size()); ++i) {
    if (inputs[i].edge.node) bits |= definition.reads[i];
  }
  return bits;
}

void OpNode::connect(std::span<const Tensor> tensors, const Dims& result_sizes, bool overwrites_first) {
  inputs.reserve(tensors.size());
  for (const Tensor& tensor : tensors) inputs.push_back({gradient_edge(tensor), tensor.sizes()});
  outputs = std::vector<Output>(1);
  outputs[0].sizes = result_sizes;
  if (context().planted(Defect::RegistryKeepsNodes)) context().root().keep(Ref<Node>(this));
  if (Observer* observer = context().autograd().observer)
    observer->recording(*this, op_, tensors, attrs_, overwrites_first);

  kept_bits_ = keeps();
  if (kept_bits_ == 0) return;
  unsigned read_bits = reads();
  if (op_ == Op::Mul && context().planted(Defect::MulSavesBoth)) kept_bits_ = read_bits = kFirst | kSecond;
  if (op_ == Op::Sin && context().planted(Defect::InputKeptOnNode)) keep(tensors[0]->storage);
  saved.resize(tensors.size() + 1);
  try {
    for (std::size_t i = std::min<std::size_t>(tensors.size(), 3); i-- > 0;) {  // PyTorch's order
      if ((kept_bits_ & (1U << i)) == 0) continue;
      saved[i] = Saved::input(i == 0 && overwrites_first ? clone(tensors[0]) : tensors[i]);
      if ((read_bits & (1U << i)) == 0) saved[i]->drop_values();
    }
  } catch (const Error&) {
    if (context().planted(Defect::PackErrorSecond)) lose_saved_views(*this, tensors);
    throw;
  }
}

void OpNode::finish(std::span<const Tensor> tensors, const Tensor& result) {
  if ((kept_bits_ & kResult) != 0) save_result(result);
  if (Observer* observer = context().autograd().observer) observer->recorded(*this, tensors, result);
}

void OpNode::save_result(const Tensor& result) {
  released = true;  // so it stays, if a pack hook throws
  Ref<Saved> value = Saved::output(
      op_ == Op::Softmax && context().planted(Defect::SavedInWorkspace) ? in_workspace(result) : result, 0);
  if ((reads() & kResult) == 0) value->drop_values();
  if (result->base && context().planted(Defect::ViewInPlaceOutput)) value->keep(result.impl());
  saved.back() = std::move(value);
  released = false;
}

Tensors OpNode::derivatives(const Tensor& grad, const Tensors& values,
                            const std::vector<bool>& needed) const {
  Tensors results(inputs.size());
  std::int64_t joined = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (needed[i]) results[i] = definition_of(op_).derivative({*this, attrs_, values, grad, i, joined});
    if (op_ == Op::Cat) joined += inputs[i].sizes[std::get<Along>(attrs_).dim];
  }
  return results;
}

Tensors OpNode::backward(Tensors grads, const std::vector<bool>& needed) {
  if (std::ranges::any_of(saved, [](const Ref<Saved>& value) { return value && value->is_detached(); }))
    fail("a tensor that {} has saved was detached in place; use detach()", name());
  const Tensors values = unpack();
  if (!grads[0].defined()) return Tensors(inputs.size());
  Tensors results = derivatives(grads[0], values, needed);
  if (Observer* observer = context().autograd().observer)
    observer->differentiated(*this, grads[0], values, results);
  return results;
}

}  // namespace leakloop::engine
