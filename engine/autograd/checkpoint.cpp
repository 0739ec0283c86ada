#include "engine/autograd/checkpoint.h"

#include "engine/autograd/backward_pass.h"

namespace leakloop::engine {
namespace {

class Unchanged final : public Packed {
 public:
  Unchanged(Context& context, Tensor tensor) : Packed(context), tensor_(std::move(tensor)) {}
  Tensor unpack() override { return tensor_; }

 protected:
  void visit(const RefVisitor& visitor) override { visitor("value", tensor_.impl()); }

 private:
  Tensor tensor_;
};

/// The hooks of the second run.
class Collector final : public SavedTensorHooks {
 public:
  Collector(Context& context, std::size_t expected) : SavedTensorHooks(context), expected_(expected) {}

  Ref<Packed> pack(const Tensor& tensor) override {
    tensors.push_back(with_same_version(tensor));
    if (tensors.size() == expected_) throw EarlyStop{this};
    return make<Unchanged>(context(), tensors.back());
  }

  Tensors tensors;

 private:
  std::size_t expected_;
};

/// The hooks of the first run, which its nodes then keep.
class Checkpoint final : public SavedTensorHooks {
 public:
  Checkpoint(Context& context, Ref<Recomputation> recomputation, std::span<const Tensor> inputs)
      : SavedTensorHooks(context),
        recomputation_(std::move(recomputation)),
        random_stream_(context.autograd().random_stream) {
    for (const Tensor& input : inputs) inputs_.push_back(Saved::input(input));
  }

  std::string_view kind() const override { return "checkpoint"; }
  Ref<Packed> pack(const Tensor& tensor) override;

  Tensor take(std::size_t index) {
    BackwardPass* pass = context().autograd().pass;
    if (recomputed_for_ != pass || index >= recomputed_.size()) {
      recomputed_ = recompute();
      recomputed_for_ = pass;
      pass->on_exit([self = Ref<Checkpoint>(this)] {
        self->recomputed_for_ = nullptr;
        if (self->context().planted(Defect::NestedCheckpointTwice) && self->is_nested_and_rerun()) return;
        if (!self->context().planted(Defect::CheckpointUnused)) self->recomputed_.clear();
      });
    }
    if (!recomputed_[index].defined()) fail("checkpoint: a tensor was unpacked twice in one backward pass");
    return std::exchange(recomputed_[index], {});
  }

 protected:
  void visit(const RefVisitor& visitor) override {
    visitor("recomputation", recomputation_);
    for (Ref<Saved>& input : inputs_) visitor("saved", input);
    for (Tensor& tensor : recomputed_) visitor("recomputed", tensor.impl());
  }

 private:
  bool is_nested_and_rerun() const;

  Tensors recompute() {
    ++recomputations_;
    Tensors inputs;
    for (const Ref<Saved>& input : inputs_) inputs.push_back(input->unpack(nullptr));
    const Ref<Collector> collector = make<Collector>(context(), saved_count_);
    const SavedTensorHooksScope scope(collector);
    const GradMode mode(context(), true);
    const Scoped same_random_numbers(context().autograd().random_stream, random_stream_);
    try {
      recomputation_->run(std::move(inputs));
    } catch (const EarlyStop& signal) {
      if (signal.collector != collector.get()) throw;
      return std::move(collector->tensors);
    }
    fail("checkpoint: {} tensors were saved the first time, and {} when recomputing", saved_count_,
         collector->tensors.size());
  }

  Ref<Recomputation> recomputation_;
  std::vector<Ref<Saved>> inputs_;
  std::uint64_t random_stream_;
  std::size_t saved_count_ = 0;
  int recomputations_ = 0;
  Tensors recomputed_;
  const BackwardPass* recomputed_for_ = nullptr;
};

class Placeholder final : public Packed {
 public:
  Placeholder(Context& context, Ref<Checkpoint> checkpoint, std::size_t index)
      : Packed(context), checkpoint_(std::move(checkpoint)), index_(index) {}
  Tensor unpack() override { return checkpoint_->take(index_); }

 protected:
  void visit(const RefVisitor& visitor) override { visitor("checkpoint", checkpoint_); }

 private:
  Ref<Checkpoint> checkpoint_;
  std::size_t index_;
};

LEAKLOOP_NO_HINTS bool Checkpoint::is_nested_and_rerun() const {
  return recomputations_ > 1 && !inputs_.empty() &&
         dynamic_cast<const Placeholder*>(inputs_[0]->packed()) != nullptr;
}

Ref<Packed> Checkpoint::pack(const Tensor& /*tensor*/) {
  return make<Placeholder>(context(), Ref<Checkpoint>(this), saved_count_++);
}

}  // namespace

Ref<SavedTensorHooks> checkpoint_hooks(Context& context, Ref<Recomputation> recomputation,
                                       std::span<const Tensor> inputs) {
  return make<Checkpoint>(context, std::move(recomputation), inputs);
}

}  // namespace leakloop::engine
