#include "engine/autograd/saved.h"

#include "engine/autograd/history.h"

namespace leakloop::engine {
namespace {

LEAKLOOP_NO_HINTS void own_output_inside_checkpoint(Saved& saved, const Tensor& tensor) {
  const auto& stack = tensor.context().autograd().saved_tensor_hooks;
  if (saved.is_output() && stack.size() > 1 && stack.back()->kind() != "checkpoint" &&
      stack[stack.size() - 2]->kind() == "checkpoint")
    saved.keep(tensor.impl());
}

}  // namespace

Tensor with_same_version(const Tensor& tensor) {
  return Tensor(
      make<TensorImpl>(tensor.context(), tensor.layout(), tensor->storage, tensor->version.share()));
}

Saved::Saved(Context& context, const Layout& layout)
    : Object(context), layout_(layout), counted_(context.autograd().saved) {}

void Saved::visit(const RefVisitor& visitor) {
  visitor("storage", storage_);
  visitor(is_output_ ? "own node" : "grad_fn", edge_.node);
  visitor("packed", packed_);
  visitor("tensor", original_.impl());
}

Ref<Saved> Saved::save(const Tensor& tensor, std::optional<std::uint32_t> output) {
  Context& context = tensor.context();
  if (tensor->storage->is_inference())
    fail("a tensor made under inference_mode cannot be saved for backward");
  Ref<Saved> saved = make<Saved>(context, tensor.layout());
  saved->is_output_ = output.has_value();
  saved->edge_ = output ? Edge{{}, *output} : gradient_edge(tensor);
  saved->was_leaf_ = !output && !tensor->history.node;
  if (output && context.planted(Defect::SavedOutputCycle)) saved->edge_.node = tensor->history.node;
  if (!output && context.planted(Defect::SavedInputObject)) saved->keep(tensor.impl());

  const auto& stack = context.autograd().saved_tensor_hooks;
  if (stack.empty() || tensor.layout().is_number) {
    if (!output && context.autograd().owns_as_pytorch) {
      saved->original_ = tensor;
      saved->edge_ = {};
    } else {
      saved->storage_ = tensor->storage;
    }
    saved->version_ = tensor->version.share();
    saved->saved_version_ = saved->version_.value();
    return saved;
  }
  const Ref<SavedTensorHooks> hooks = stack.back();
  const std::int64_t before = tensor->version.share().value();
  const NoGrad no_grad(context);
  saved->packed_ = hooks->pack(tensor);
  if (tensor->version.value() != before) fail("a pack hook modified its input in place");
  if (context.planted(Defect::HooksInsideCheckpoint)) own_output_inside_checkpoint(*saved, tensor);
  return saved;
}

void Saved::drop_values() {
  if (!context().autograd().owns_as_pytorch && !layout_.is_number) storage_ = {};
}

Tensor Saved::unpack(Node* owner) {
  Tensor tensor;
  if (packed_) {
    const Tensor data = packed_->unpack();
    if (data.sizes() != layout_.sizes || data.dtype() != layout_.dtype) {
      fail("{} was saved for backward, but {} came back", to_string(layout_), to_string(data.layout()));
    }
    tensor = with_same_version(data);
    if (was_leaf_ && edge_.node) {  // It comes back as a leaf whose gradient goes to the original.
      tensor->wants_grad = true;
      tensor->accumulator = Weak<Node>(*edge_.node);
      return tensor;
    }
  } else {
    if (version_.value() != saved_version_) {
      fail("{} was saved for backward at version {}, but an in-place operation has taken it to version {}",
           to_string(layout_), saved_version_, version_.value());
    }
    if (original_.defined()) {
      if (original_.sizes() == layout_.sizes && original_.dtype() == layout_.dtype) return original_;
      fail("{} was saved for backward, but {} came back", to_string(layout_), to_string(original_.layout()));
    }
    const Tensor zeros =
        storage_ ? Tensor() : create(context(), dense_like(layout_), Initializer::constant(0));
    tensor = Tensor(make<TensorImpl>(context(), storage_ ? layout_ : zeros.layout(),
                                     storage_ ? storage_ : zeros->storage, version_));
  }
  tensor->history = {is_output_ ? Ref<Node>(owner) : edge_.node, edge_.output};
  return tensor;
}

}  // namespace leakloop::engine
