#pragma once

#include <span>
#include <vector>

#include "engine/shape/error.h"
#include "engine/shape/layout.h"
#include "engine/shape/op.h"
#include "engine/tensor/storage.h"

namespace leakloop::engine {

class HookList;
class Node;

/// One output of a node: where a gradient is to be sent.
struct Edge {
  Ref<Node> node;
  std::uint32_t output = 0;
};

/// How a view came about. Only an ordinary one may be modified in place while gradients are recorded.
enum class ViewOrigin : std::uint8_t { Ordinary, NoGrad, MultiOutput, Function };

/// Note [What a tensor owns]
/// Its storage, its `.grad`, the node that made it, its hooks and, for a view, its base. A leaf knows its
/// accumulator only weakly, because the accumulator owns the leaf: both strong, and no leaf is ever freed.
struct TensorImpl final : Object {
  TensorImpl(Context& context, const Layout& shape, Ref<Storage> memory, VersionCounter counter = {})
      : Object(context), layout(shape), storage(std::move(memory)), version(std::move(counter)) {}

  std::string_view kind() const override { return "tensor"; }

  Layout layout;
  Ref<Storage> storage;
  VersionCounter version;

  bool wants_grad = false;
  bool is_unlocked = false;  ///< It may be changed in place although inference mode has made its storage.
  bool retains_grad = false;
  bool is_parameter = false;  ///< whether a module registers it
  Edge history;               ///< stale on a view whose version has moved; read it through `grad_fn`
  Ref<TensorImpl> grad;
  Ref<HookList> hooks;
  Weak<Node> accumulator;

  Ref<TensorImpl> base;
  ViewOrigin origin = ViewOrigin::Ordinary;
  std::int64_t history_version = 0;

 protected:
  void visit(const RefVisitor& visitor) override;
};

/// A cheap handle: copies refer to the same tensor.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(Ref<TensorImpl> impl) : impl_(std::move(impl)) {}

  /// Uninitialised, on new storage.
  static Tensor allocate(Context& context, const Layout& layout, std::int64_t bytes);

  bool defined() const { return static_cast<bool>(impl_); }
  TensorImpl* operator->() const { return impl_.get(); }
  const Ref<TensorImpl>& impl() const { return impl_; }
  Ref<TensorImpl>& impl() { return impl_; }
  Context& context() const { return impl_->context(); }
  bool is(const Tensor& other) const { return impl_.get() == other.impl_.get(); }

  const Layout& layout() const { return impl_->layout; }
  const Dims& sizes() const { return layout().sizes; }
  DType dtype() const { return layout().dtype; }
  std::byte* address() const;

  bool requires_grad() const;
  const Tensor& set_requires_grad(bool wanted = true) const;
  Tensor grad() const { return Tensor(impl_->grad); }
  /// An undefined tensor clears it.
  void set_grad(const Tensor& grad) const;

  /// Shares the storage and the version counter, and nothing of the graph.
  Tensor detach() const;
  void detach_in_place() const;
  /// Shares the storage alone.
  Tensor data() const;
  void set_data(const Tensor& data) const;

  double item() const;
  /// The elements in row-major order.
  std::vector<double> values() const;

 private:
  Ref<TensorImpl> impl_;
};

using Tensors = std::vector<Tensor>;

Tensor create(Context& context, const Layout& layout, const Initializer& initializer);
Tensor zeros(Context& context, const Dims& sizes);
Tensor ones(Context& context, const Dims& sizes);
Tensor rand(Context& context, const Dims& sizes);
/// From elements in row-major order.
Tensor from_values(Context& context, const Dims& sizes, std::span<const double> values,
                   DType dtype = DType::Float32);
/// A Python number as an operand. Like PyTorch's, it takes 8 bytes.
Tensor number(Context& context, double value);

}  // namespace leakloop::engine
