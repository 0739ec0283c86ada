// Saved-tensor hooks and checkpoints in the model.

#include "properties/model/pass.h"

namespace leakloop::model {
namespace {

using loop::Callback;

/// What the loop's pack hook returned.
struct PackedValue final : Packed {
  PackedValue(Heap& heap, loop::Value packed, Ref<Callback> hook = {})
      : Packed(heap), value(std::move(packed)), unpack_hook(std::move(hook)) {}
  void visit(HoldVisitor& visitor) override {
    visitor("value", value);
    visitor("callback", unpack_hook);
  }
  Ref<Tensor> unpack() override {
    return tensor_of(unpack_hook ? unpack_hook->call({value}).to_tensor() : value);
  }

  loop::Value value;
  Ref<Callback> unpack_hook;
};

struct HookPair final : Packer {
  HookPair(Heap& heap, Ref<Callback> first, Ref<Callback> second)
      : Packer(heap), pack_hook(std::move(first)), unpack_hook(std::move(second)) {}
  void visit(HoldVisitor& visitor) override {
    visitor("callback", pack_hook);
    visitor("callback", unpack_hook);
  }
  Ref<Packed> pack(const Ref<Tensor>& tensor) override {
    return heap().make<PackedValue>(pack_hook->call({value_of(tensor)}), unpack_hook);
  }

  Ref<Callback> pack_hook;
  Ref<Callback> unpack_hook;
};

/// Gathers what the second run of a checkpointed function saves, and stops it at the last.
struct Replay final : Packer {
  struct Complete {
    const Replay* replay;
  };

  Replay(Heap& heap, Model& machine, std::size_t count) : Packer(heap), model(machine), expected(count) {}
  Ref<Packed> pack(const Ref<Tensor>& tensor) override {
    gathered.push_back(model.versioned_alias(*tensor));
    if (gathered.size() == expected) throw Complete{this};
    return heap().make<PackedValue>(value_of(gathered.back()));
  }

  Model& model;
  std::size_t expected;
  Tensors gathered;
};

/// Holds the function and its inputs. What it recomputes lasts until it is used or the pass ends.
struct Checkpoint final : Packer {
  Checkpoint(Heap& heap, Model& machine, Ref<Callback> recompute)
      : Packer(heap), model(machine), function(std::move(recompute)) {}
  std::string_view kind() const override { return "checkpoint"; }
  void visit(HoldVisitor& visitor) override {
    visitor("recomputation", function);
    for (Ref<Saved>& input : inputs) visitor("saved", input);
  }
  Ref<Packed> pack(const Ref<Tensor>& tensor) override;

  Ref<Tensor> fetch(std::size_t index) {
    if (owner != model.pass || index >= recomputed.size()) {
      recomputed = replay();
      owner = model.pass;
      model.pass->at_end.emplace_back([self = Ref<Checkpoint>(this)] {
        self->owner = nullptr;
        self->recomputed.clear();
      });
    }
    if (!recomputed[index]) fail("checkpoint: a tensor was unpacked twice in one backward pass");
    return std::exchange(recomputed[index], {});
  }

  Tensors replay() {
    loop::Values arguments;
    for (const Ref<Saved>& input : inputs) arguments.push_back(value_of(model.restore(*input, nullptr)));
    const Ref<Replay> second_run = heap().make<Replay>(model, tickets);
    model.packers.emplace_back(second_run);
    const Finally pop([&] { model.packers.pop_back(); });
    const loop::GradModeScope mode(model, true);
    try {
      function->call(std::move(arguments));
    } catch (const Replay::Complete& signal) {
      if (signal.replay != second_run.get()) throw;
      return second_run->gathered;
    }
    fail("checkpoint: {} tensors were saved the first time, and {} when recomputing", tickets,
         second_run->gathered.size());
  }

  Model& model;
  Ref<Callback> function;
  std::vector<Ref<Saved>> inputs;
  std::size_t tickets = 0;
  Tensors recomputed;
  const Pass* owner = nullptr;
};

struct Ticket final : Packed {
  Ticket(Heap& heap, Ref<Checkpoint> issuer, std::size_t number)
      : Packed(heap), checkpoint(std::move(issuer)), index(number) {}
  void visit(HoldVisitor& visitor) override { visitor("checkpoint", checkpoint); }
  Ref<Tensor> unpack() override { return checkpoint->fetch(index); }

  Ref<Checkpoint> checkpoint;
  std::size_t index;
};

Ref<Packed> Checkpoint::pack(const Ref<Tensor>& /*tensor*/) {
  return heap().make<Ticket>(Ref<Checkpoint>(this), tickets++);
}

}  // namespace

void Model::push_saved_hooks(Ref<Callback> pack, Ref<Callback> unpack) {
  packers.emplace_back(heap_.make<HookPair>(std::move(pack), std::move(unpack)));
}

void Model::push_checkpoint(Ref<Callback> recompute, std::span<const Value> inputs) {
  const Ref<Checkpoint> checkpoint = heap_.make<Checkpoint>(*this, std::move(recompute));
  for (const Value& input : inputs) checkpoint->inputs.push_back(save(tensor_of(input)));
  packers.emplace_back(checkpoint);
}

}  // namespace leakloop::model
