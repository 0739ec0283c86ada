#pragma once

#include "engine/autograd/observer.h"
#include "engine/ops/op_node.h"
#include "properties/trace/trace.h"

namespace leakloop {

/// Looks for memory that the engine's ops hold in vain. It knows no table of what they save: it calls a
/// node's derivative again with other values in place of a saved tensor, and sees whether anything changes.
///
/// The loop's own Functions, views and saved-tensor hooks are the loop's doing, and are left alone.
class WasteAudit final : public engine::Observer {
 public:
  WasteAudit(engine::Context& context, Trace& trace);
  WasteAudit(const WasteAudit&) = delete;
  WasteAudit& operator=(const WasteAudit&) = delete;
  ~WasteAudit() override { context_.autograd().observer = nullptr; }

  void recording(const engine::Node& /*node*/, Op /*op*/, std::span<const engine::Tensor> /*inputs*/,
                 const Attrs& /*attrs*/, bool /*in_place*/) override {}
  void overwritten(const engine::Tensor& /*tensor*/) override {}
  void recorded(const engine::Node& node, std::span<const engine::Tensor> inputs,
                const engine::Tensor& result) override;
  void differentiated(const engine::Node& node, const engine::Tensor& grad,
                      std::span<const engine::Tensor> saved,
                      std::span<const engine::Tensor> results) override;
  void released(engine::Node& node) override;

 private:
  /// A call of a derivative, on tensors of the scratch context.
  struct Call {
    engine::Tensor grad;
    engine::Tensors saved;
  };

  bool is_unused(const engine::OpNode& node, const Call& real, std::size_t slot);
  bool is_indifferent(const engine::OpNode& node, Call call, std::size_t slot, bool& is_telling);
  engine::Tensor drawn_like(const engine::Tensor& tensor, const Attrs& attrs, const Initializer& values);
  engine::Tensor copy_of(const engine::Tensor& tensor, const Attrs& attrs);
  void note(Waste::Kind kind, const engine::Node& node, std::string tensor, std::string layout,
            std::int64_t bytes);

  engine::Context& context_;
  Trace& trace_;
  engine::Context scratch_;
};

}  // namespace leakloop
