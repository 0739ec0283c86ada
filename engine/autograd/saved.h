#pragma once

#include <optional>

#include "engine/tensor/tensor.h"

namespace leakloop::engine {

/// What a pack hook made of a tensor.
class Packed : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "packed"; }
  virtual Tensor unpack() = 0;
};

/// While on `AutogradState::saved_tensor_hooks`, takes over every tensor that a node saves.
class SavedTensorHooks : public Object {
 public:
  using Object::Object;
  std::string_view kind() const override { return "saved-tensor hooks"; }
  virtual Ref<Packed> pack(const Tensor& tensor) = 0;
};

/// A tensor kept for backward.
///
/// Note [Saved tensors are snapshots]
/// This holds the storage, layout, version and edge that the tensor had, never the tensor object: a later
/// in-place op can make that object own the saving node. For the same reason a saved output holds no edge;
/// its node supplies that when unpacking. PyTorch does hold an input's object, and leaks for it. A context
/// that `owns_as_pytorch` does the same, in order to predict those leaks.
class Saved final : public Object {
 public:
  static Ref<Saved> input(const Tensor& tensor) { return save(tensor, std::nullopt); }
  static Ref<Saved> output(const Tensor& tensor, std::uint32_t index) { return save(tensor, index); }

  Saved(Context& context, const Layout& layout);
  std::string_view kind() const override { return "saved"; }
  const Layout& layout() const { return layout_; }
  bool is_output() const { return is_output_; }
  /// Whether `detach_` has since taken the history of the tensor object that it holds.
  bool is_detached() const { return original_.defined() && !was_leaf_ && !original_->history.node; }
  /// What a pack hook made of the tensor. It is null if no hooks were in force.
  const Packed* packed() const { return packed_.get(); }

  /// The storage that it holds itself. It is null under hooks, and once the values have been dropped.
  const Storage* storage() const { return original_.defined() ? original_->storage.get() : storage_.get(); }

  /// Lets go of the storage, for a derivative that reads only the shape. Zeros are unpacked in its place.
  /// PyTorch keeps such tensors whole, and so does a context that `owns_as_pytorch`.
  void drop_values();
  /// Throws if the tensor has been modified since.
  Tensor unpack(Node* owner);

 protected:
  void visit(const RefVisitor& visitor) override;

 private:
  static Ref<Saved> save(const Tensor& tensor, std::optional<std::uint32_t> output);

  Layout layout_;
  Ref<Storage> storage_;
  VersionCounter version_;
  std::int64_t saved_version_ = 0;
  Edge edge_;
  bool is_output_ = false;
  bool was_leaf_ = false;
  Ref<Packed> packed_;  ///< in place of the storage
  Tensor original_;     ///< in place of the storage and the edge, where tensor objects are saved
  Counted counted_;
};

/// The same values without a history. An in-place change of either tensor shows in both.
Tensor with_same_version(const Tensor& tensor);

}  // namespace leakloop::engine
