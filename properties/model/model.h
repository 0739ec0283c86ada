#pragma once

#include <unordered_set>

#include "engine/shape/rules.h"
#include "properties/model/objects.h"
#include "properties/trace/plan.h"

namespace leakloop::model {

class Pass;

/// The machine that says what may stay alive. It shares shape rules with the engine, but none of its
/// ownership code and not its table of what each op saves, so a mistake in one shows against the other.
class Model : public loop::Machine {
 public:
  using Value = loop::Value;
  using Values = loop::Values;

  explicit Model(Heap& heap, Rules rules = Rules::Engine) : heap_(heap), rules_(rules) {}

  Value create(const Layout& layout, const Initializer& initializer) override;
  Value apply(Op op, std::span<const Value> inputs, const Attrs& attrs) override;
  void apply_in_place(Op op, std::span<const Value> inputs, const Attrs& attrs) override;
  Values split(const Value& tensor, std::span<const Range> ranges) override;
  double item(const Value& tensor) override;
  void empty_cache() override {}

  Value detach(const Value& tensor) override;
  void detach_in_place(const Value& tensor) override;
  Value data(const Value& tensor) override { return unlocked(alias(tensor.as<Tensor>())); }
  void set_data(const Value& tensor, const Value& data) override;
  Value grad(const Value& tensor) override { return value_of(tensor.as<Tensor>().grad); }
  void set_grad(const Value& tensor, const Value& grad) override;
  bool requires_grad(const Value& tensor) override { return tensor.as<Tensor>().requires_grad(); }
  void set_requires_grad(const Value& tensor, bool wanted) override;
  bool is_leaf(const Value& tensor) override { return !source_of(tensor.as<Tensor>()).node; }

  bool grad_enabled() const override { return grad_enabled_; }
  void set_grad_enabled(bool enabled) override { grad_enabled_ = enabled; }
  void set_inference_mode(bool is_on) override { is_inference_ = is_on; }
  bool is_inference(const Value& tensor) override { return tensor.as<Tensor>().storage->is_inference; }
  bool is_read_only(const Value& tensor) override {
    return is_inference(tensor) && !tensor.as<Tensor>().is_unlocked;
  }
  Values backward(const loop::BackwardRequest& request) override;
  void retain_grad(const Value& tensor) override;
  Value register_hook(const Value& tensor, Ref<loop::Callback> hook) override;
  void remove_hook(const Value& handle) override;

  void push_saved_hooks(Ref<loop::Callback> pack, Ref<loop::Callback> unpack) override;
  void push_checkpoint(Ref<loop::Callback> recompute, std::span<const Value> inputs) override;
  void pop_saved_hooks() override { packers.pop_back(); }
  Values apply_function(const void* identity, std::span<const Value> inputs,
                        const std::function<loop::Forwarded()>& forward) override;

  int revision() const override { return kRevision; }
  loop::Usage usage() const override { return usage_; }

  // The rest is for the model's own parts.

  Heap& heap() const { return heap_; }
  Ref<Tensor> allocate(const Layout& layout);
  /// Another tensor on the same storage, unrelated otherwise.
  Ref<Tensor> alias(const Tensor& tensor) const { return heap_.make<Tensor>(tensor.shape, tensor.storage); }
  /// The same, but an in-place change of either shows in both.
  Ref<Tensor> versioned_alias(Tensor& tensor) const {
    return heap_.make<Tensor>(tensor.shape, tensor.storage, tensor.shared_version());
  }
  Ref<Tensor> run(Op op, std::span<const Ref<Tensor>> inputs, const Attrs& attrs = {});
  void run_in_place(Op op, std::span<const Ref<Tensor>> inputs, const Attrs& attrs = {});
  /// The port of the node that made a tensor, brought up to date if it is a view.
  const Port& source_of(Tensor& tensor);
  /// Where a tensor's gradient goes.
  Port port_of(Tensor& tensor);
  Ref<Tensor> restore(const Saved& saved, Node* owner);
  void count_work(std::int64_t elements);

  std::vector<Ref<Packer>> packers;  ///< innermost last
  Pass* pass = nullptr;              ///< the innermost backward pass

 private:
  struct HashOfDims {
    std::size_t operator()(const Dims& dims) const;
  };

  Value unlocked(Ref<Tensor> tensor) const {
    tensor->is_unlocked = !is_inference_;
    return value_of(std::move(tensor));
  }
  const Dims* shared(const Dims& sizes);
  Ref<Node> new_node(Node::Role role);
  Ref<Tensor> allocate(const Layout& layout, std::int64_t bytes);
  Ref<Tensor> view_of(Tensor& tensor, const Layout& layout) const;
  bool tracks(std::span<const Ref<Tensor>> inputs) const;
  Ref<Node> link(Op op, std::span<const Ref<Tensor>> inputs, const Attrs& attrs, const Dims& sizes,
                 bool in_place);
  void save_result(Node& node, const Ref<Tensor>& result);
  Ref<Saved> save(const Ref<Tensor>& tensor, std::optional<std::size_t> output = {});
  void keep_only_shape(Saved& saved) const;
  void permit_in_place(Tensor& tensor);
  void rewrite_history(Tensor& tensor, const Port& port, std::size_t input);
  Ref<Tensor> adopt_output(const Ref<Tensor>& output, const Port& port, const Tensors& inputs, bool dirty);

  Heap& heap_;
  Rules rules_;
  loop::Usage usage_;
  std::unordered_set<Dims, HashOfDims> shapes_;
  const Dims* last_shape_ = nullptr;
  std::int64_t nodes_made_ = 0;
  bool grad_enabled_ = true;
  bool is_inference_ = false;
};

}  // namespace leakloop::model
