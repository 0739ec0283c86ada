#pragma once

#include "engine/shape/op.h"
#include "properties/loop/heap_graph.h"
#include "properties/loop/value.h"
#include "properties/plumbing/finally.h"

namespace leakloop::loop {

/// What is alive at one moment. Bytes are those requested: rounded and reserved bytes drift on correct code.
struct Figures {
  std::int64_t bytes = 0;
  std::int64_t blocks = 0;
  std::int64_t nodes = 0;
  std::int64_t saved = 0;
  std::int64_t hooks = 0;

  bool operator==(const Figures&) const = default;
  Figures operator-(const Figures& other) const {
    return {bytes - other.bytes, blocks - other.blocks, nodes - other.nodes, saved - other.saved,
            hooks - other.hooks};
  }
  /// Whether any figure is higher than the other's.
  bool exceeds(const Figures& other) const {
    return bytes > other.bytes || blocks > other.blocks || nodes > other.nodes || saved > other.saved ||
           hooks > other.hooks;
  }
};

/// What a machine has done so far.
struct Usage {
  Figures live;
  std::int64_t recorded = 0;  ///< nodes and saved tensors ever made
  std::int64_t operations = 0;
  std::int64_t elements = 0;  ///< read or written; only the model counts them
  std::int64_t peak_bytes = 0;
  std::int64_t allocated_bytes = 0;
  std::int64_t reserved_bytes = 0;
  std::int64_t peak_reserved_bytes = 0;
  std::int64_t allocations = 0;
};

/// Code of the loop that a machine keeps and calls later.
class Callback : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "callback"; }
  virtual Value call(Values arguments) = 0;
};

/// The `backward` of one application of a custom Function.
class BackwardCallback : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "callback"; }
  /// `saved` unpacks what forward saved. All values are tensors or None.
  virtual Values call(Values grads, const std::function<Values()>& saved) = 0;
};

/// What the `forward` of a custom Function left behind. All values are tensors or None.
struct Forwarded {
  Values outputs;
  Values to_save;
  Values dirty;
  Ref<BackwardCallback> backward;
};

struct BackwardRequest {
  Values roots;
  Values grads;   ///< empty, or a tensor or None for each root
  Values inputs;  ///< of `autograd.grad`; empty for `backward`
  std::optional<bool> retain_graph;
  bool create_graph = false;
};

/// What a run imitates.
enum class Hardware : std::uint8_t {
  Cpu,
  Gpu,         ///< Optimizers update all their parameters at once, as PyTorch's do there.
  GpuAndHost,  ///< Also, tensors that the loop has not put on the GPU take none of its memory.
};

enum class Placement : std::uint8_t { WithInputs, Host, Device };

/// Executes single tensor operations for the interpreter. The model is one, the engine another. Both throw
/// Error where PyTorch raises.
class Machine {
 public:
  /// The second revision has added the ops Abs, Sqrt, LogSoftmax and Pick, and inference mode. A loop that
  /// needs more than its machine has is undecided.
  static constexpr int kRevision = 2;

  virtual ~Machine() = default;
  virtual int revision() const { return 1; }

  virtual Value create(const Layout& layout, const Initializer& initializer) = 0;
  virtual Value apply(Op op, std::span<const Value> inputs, const Attrs& attrs) = 0;
  virtual void apply_in_place(Op op, std::span<const Value> inputs, const Attrs& attrs) = 0;
  virtual Values split(const Value& tensor, std::span<const Range> ranges) = 0;
  virtual double item(const Value& tensor) = 0;
  virtual void empty_cache() = 0;

  virtual Value detach(const Value& tensor) = 0;
  virtual void detach_in_place(const Value& tensor) = 0;
  virtual Value data(const Value& tensor) = 0;
  virtual void set_data(const Value& tensor, const Value& data) = 0;
  /// A gradient is a tensor or None.
  virtual Value grad(const Value& tensor) = 0;
  virtual void set_grad(const Value& tensor, const Value& grad) = 0;
  virtual bool requires_grad(const Value& tensor) = 0;
  virtual void set_requires_grad(const Value& tensor, bool wanted) = 0;
  virtual bool is_leaf(const Value& tensor) = 0;

  virtual bool grad_enabled() const = 0;
  virtual void set_grad_enabled(bool enabled) = 0;
  /// Storage that is made while this is on cannot be saved for backward, nor be made to require grad
  /// afterwards.
  virtual void set_inference_mode(bool /*is_on*/) {}
  virtual bool is_inference(const Value& /*tensor*/) { return false; }
  /// Such a tensor cannot be changed in place afterwards, except through its `.data` or `detach()`.
  virtual bool is_read_only(const Value& /*tensor*/) { return false; }
  /// Returns a gradient for each of the request's inputs.
  virtual Values backward(const BackwardRequest& request) = 0;
  virtual void retain_grad(const Value& tensor) = 0;
  /// Returns a Handle.
  virtual Value register_hook(const Value& tensor, Ref<Callback> hook) = 0;
  virtual void remove_hook(const Value& handle) = 0;

  virtual void push_saved_hooks(Ref<Callback> pack, Ref<Callback> unpack) = 0;
  /// Pushes the hooks of a checkpoint. `recompute` takes the `inputs`, which are tensors.
  virtual void push_checkpoint(Ref<Callback> recompute, std::span<const Value> inputs) = 0;
  virtual void pop_saved_hooks() = 0;
  /// Applies a custom Function to `inputs`, which are tensors or None. `forward` is run under no_grad.
  virtual Values apply_function(const void* identity, std::span<const Value> inputs,
                                const std::function<Forwarded()>& forward) = 0;

  virtual Hardware hardware() const { return Hardware::Cpu; }
  virtual Placement placement_of(const Value& /*tensor*/) { return Placement::Device; }
  /// Says where new tensors go, if the machine has a host.
  virtual void set_placement(Placement /*placement*/) {}

  virtual Usage usage() const = 0;
  /// Adds the objects that the machine keeps outside the interpreter's heap.
  virtual void complete(HeapDrawing& /*drawing*/) {}
};

/// Sets the grad mode for the length of a scope.
class GradModeScope {
 public:
  GradModeScope(Machine& machine, bool enabled) : machine_(machine), before_(machine.grad_enabled()) {
    machine.set_grad_enabled(enabled);
  }
  GradModeScope(const GradModeScope&) = delete;
  GradModeScope& operator=(const GradModeScope&) = delete;
  ~GradModeScope() { machine_.set_grad_enabled(before_); }

 private:
  Machine& machine_;
  bool before_;
};

class PlacementScope {
 public:
  PlacementScope(Machine& machine, Placement placement) : machine_(machine) {
    machine.set_placement(placement);
  }
  PlacementScope(const PlacementScope&) = delete;
  PlacementScope& operator=(const PlacementScope&) = delete;
  ~PlacementScope() { machine_.set_placement(Placement::WithInputs); }

 private:
  Machine& machine_;
};

using leakloop::Finally;

}  // namespace leakloop::loop
