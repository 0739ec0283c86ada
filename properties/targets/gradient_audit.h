#pragma once

#include <unordered_map>

#include "engine/autograd/observer.h"
#include "properties/trace/trace.h"

namespace leakloop {

/// Measures each derivative that a backward pass of the engine computes, twice: as the engine has it, and by
/// finite differences on copies of the op's inputs that were taken when it ran.
///
/// Whole loops cannot be differenced, because `detach`, hooks and Functions change gradients by right.
class GradientAudit final : public engine::Observer {
 public:
  GradientAudit(engine::Context& context, Trace& trace);
  GradientAudit(const GradientAudit&) = delete;
  GradientAudit& operator=(const GradientAudit&) = delete;
  ~GradientAudit() override { context_.autograd().observer = nullptr; }

  void recording(const engine::Node& node, Op op, std::span<const engine::Tensor> inputs, const Attrs& attrs,
                 bool in_place) override;
  void overwritten(const engine::Tensor& tensor) override {
    last_write_[tensor->storage->serial()] = ++writes_;
    data_assigned();
  }
  void data_assigned() override { has_meddled_ |= runs_pack_hooks(); }
  void differentiated(const engine::Node& node, const engine::Tensor& grad,
                      std::span<const engine::Tensor> saved,
                      std::span<const engine::Tensor> results) override;

 private:
  struct Copy {
    Layout layout;
    std::vector<std::byte> memory;
  };
  struct Application {
    Op op;
    Attrs attrs;
    bool in_place;
    std::int64_t writes_before;
    std::vector<Copy> inputs;
  };
  /// An op's result and one of its inputs, with that input moved a little.
  struct Probe {
    std::vector<double> input, output;
  };

  bool runs_pack_hooks() const;
  bool is_intact(const Application& application, std::span<const engine::Tensor> saved) const;
  Probe probe(const Application& application, std::size_t moved, int direction, const Dims& shown);
  Slope slope(const Application& application, std::size_t input, const engine::Tensor& grad,
              const engine::Tensor& result);
  engine::Tensor restore(const Copy& copy);

  engine::Context& context_;
  Trace& trace_;
  engine::Context scratch_;
  std::unordered_map<std::uint64_t, Application> applications_;  ///< by the node's serial
  std::unordered_map<std::uint64_t, std::int64_t> last_write_;   ///< by the storage's serial
  std::int64_t writes_ = 0;
  std::int64_t bytes_copied_ = 0;
  /// Whether the loop has changed a tensor while a derivative was calling its pack hooks. It can then have
  /// changed an operand between two ops of the formula, which makes the gradient wrong by its own doing.
  bool has_meddled_ = false;
};

}  // namespace leakloop
