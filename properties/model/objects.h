#pragma once

// The reference model's objects: no data, only who holds whom. Each `visit` is one row of PyTorch's
// ownership table. The kinds and roles are named as the engine names them, so that heaps can be compared.

#include <optional>

#include "properties/loop/machine.h"

namespace leakloop::model {

using loop::Heap;
using loop::HoldVisitor;
using loop::Ref;
using loop::Weak;

/// Keeps one figure up to date for as long as its owner lives.
class Entry {
 public:
  Entry(std::int64_t& figure, std::int64_t amount) : figure_(figure), amount_(amount) { figure += amount; }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() { figure_ -= amount_; }
  std::int64_t amount() const { return amount_; }

 private:
  std::int64_t& figure_;
  std::int64_t amount_;
};

struct Storage final : loop::Object {
  Storage(Heap& heap, loop::Figures& live, std::int64_t size)
      : Object(heap), bytes(live.bytes, size), block(live.blocks, size > 0 ? 1 : 0) {}
  std::string_view kind() const override { return "storage"; }
  void describe(loop::Vertex& vertex) const override { vertex.bytes = bytes.amount(); }
  std::uint64_t fingerprint() const override { return 2 * bytes.amount() + (is_inference ? 1 : 0); }

  Entry bytes;
  Entry block;
  bool is_inference = false;
};

/// Null until it is shared.
using Version = std::shared_ptr<std::int64_t>;
inline std::int64_t value_of(const Version& version) { return version ? *version : 0; }

struct Node;
struct Port {
  Ref<Node> node;
  std::size_t output = 0;
};

struct Hook final : loop::Object {
  Hook(Heap& heap, loop::Figures& live, Ref<loop::Callback> function)
      : Object(heap), callback(std::move(function)), entry(live.hooks, 1) {}
  std::string_view kind() const override { return "hook"; }
  void visit(HoldVisitor& visitor) override { visitor("callback", callback); }

  Ref<loop::Callback> callback;
  Entry entry;
};

struct Hooks final : loop::Object {
  using Object::Object;
  std::string_view kind() const override { return "hooks"; }
  void visit(HoldVisitor& visitor) override {
    for (Ref<Hook>& hook : list) visitor("hook", hook);
  }

  std::vector<Ref<Hook>> list;
};

/// By PyTorch's rules the pieces of a split have one node, so the node of each piece here holds the hooks of
/// all.
struct SiblingHooks final : loop::Object {
  using Object::Object;
  std::string_view kind() const override { return "hooks"; }
  void visit(HoldVisitor& visitor) override {
    for (Ref<Hooks>& hooks : lists) visitor("hooks", hooks);
  }

  std::vector<Ref<Hooks>> lists;
};

struct Tensor final : loop::TensorObject {
  Tensor(Heap& heap, const Layout& layout, Ref<Storage> memory, Version counter = {})
      : TensorObject(heap), shape(layout), storage(std::move(memory)), version(std::move(counter)) {}

  const Layout& layout() const override { return shape; }
  void visit(HoldVisitor& visitor) override;
  void describe(loop::Vertex& vertex) const override;
  std::uint64_t fingerprint() const override;

  bool requires_grad() const {
    return flagged || source.node || (base && (base->flagged || base->source.node));
  }
  const Version& shared_version() { return version ? version : version = std::make_shared<std::int64_t>(0); }
  void set_grad(Ref<Tensor> gradient) {
    grad = std::move(gradient);
    grad_stored = heap().now;
  }

  Layout shape;
  Ref<Storage> storage;
  Version version;
  bool flagged = false;  ///< `requires_grad` was set on this very tensor
  bool retains = false;
  bool is_unlocked = false;  ///< See `Machine::is_read_only`.
  Port source;
  std::int64_t source_version = 0;
  Ref<Tensor> grad;
  loop::Stamp grad_stored;
  Ref<Hooks> hooks;
  Weak<Node> accumulator;
  Ref<Tensor> base;
  /// If not null, why this view must not be touched by a recorded in-place op.
  const char* restriction = nullptr;
};

using Tensors = std::vector<Ref<Tensor>>;

/// What stands in for a saved tensor's storage under saved-tensor hooks.
struct Packed : loop::Object {
  using Object::Object;
  std::string_view kind() const override { return "packed"; }
  virtual Ref<Tensor> unpack() = 0;
};

struct Packer : loop::Object {
  using Object::Object;
  std::string_view kind() const override { return "saved-tensor hooks"; }
  virtual Ref<Packed> pack(const Ref<Tensor>& tensor) = 0;
};

struct Saved final : loop::Object {
  Saved(Heap& heap, loop::Figures& live, const Layout& shape)
      : Object(heap), layout(shape), entry(live.saved, 1) {}
  std::string_view kind() const override { return "saved"; }
  void visit(HoldVisitor& visitor) override;
  void describe(loop::Vertex& vertex) const override;
  std::uint64_t fingerprint() const override { return (is_stale() ? 1 : 0) + (is_detached() ? 2 : 0); }
  bool is_stale() const { return value_of(version) != expected_version; }
  bool is_detached() const { return original && !was_leaf && !original->source.node; }

  Layout layout;
  Ref<Storage> storage;  ///< null if only the shape is kept, or if something below stands in for it
  Version version;
  std::int64_t expected_version = 0;
  Port source;  ///< without a node for a saved output, which must not hold its own node
  bool is_output = false;
  bool was_leaf = false;
  Ref<Packed> packed;
  Ref<Tensor> original;  ///< by PyTorch's rules, this stands in for an input's storage and source
  Entry entry;
};

/// A loop may keep millions of nodes, so they share their shapes through `Model::shared`.
struct Node final : loop::Object {
  enum class Role : std::uint8_t { Op, Accumulate, ViewUpdate, Function };
  struct Input {
    Port port;
    const Dims* sizes = nullptr;
    bool is_tensor = true;
  };
  struct Output {
    const Dims* sizes = nullptr;
    std::optional<DType> dtype = DType::Float32;  ///< empty if a Function returned something else here
    Ref<Hooks> hooks;
    Weak<Tensor> retainer;
  };

  Node(Heap& heap, loop::Figures& live, Role what, std::int64_t count)
      : Object(heap), role(what), number(count), entry(live.nodes, 1) {}
  std::string_view kind() const override { return "node"; }
  void visit(HoldVisitor& visitor) override;
  void describe(loop::Vertex& vertex) const override;
  std::uint64_t fingerprint() const override;
  std::string_view name() const;
  const Attrs& attrs() const;
  /// Of the nodes that are ready, the highest runs first.
  std::int64_t priority() const { return number + (role == Role::Accumulate ? std::int64_t{1} << 62 : 0); }

  Role role;
  std::int64_t number;
  Op op = Op::Clone;
  std::unique_ptr<const Attrs> own_attrs;  ///< Most ops have none.
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Ref<Saved>> saved;
  bool freed = false;  ///< what it saved has gone
  loop::Vertex::Visit visited = loop::Vertex::Visit::Never;

  Ref<SiblingHooks> siblings;
  Ref<Tensor> leaf;                        ///< Accumulate
  Ref<Node> update;                        ///< ViewUpdate: the in-place op on the view
  std::size_t updated_input = 0;           ///< ViewUpdate
  Ref<loop::BackwardCallback> derivative;  ///< Function
  Entry entry;
};

inline Ref<Tensor> tensor_of(const loop::Value& value) {
  return Ref<Tensor>(value.is_tensor() ? &value.as<Tensor>() : nullptr);
}
inline loop::Value value_of(Ref<Tensor> tensor) {
  return tensor ? loop::Value(loop::Type::Tensor, std::move(tensor)) : loop::Value::none();
}
Tensors tensors_of(std::span<const loop::Value> values);
loop::Values values_of(Tensors tensors);

}  // namespace leakloop::model
