#include "leakloop/gtest.h"
#include "properties/model/model.h"

namespace leakloop::tests {
namespace {

std::string complaint_about(engine::Context& context, const std::function<void()>& step) {
  return holds_steady(context, step).message();
}

TEST(HoldsSteady, PassesATrainingStepAndABoundedHistory) {
  engine::Context context;
  const engine::Tensor w = engine::rand(context, {4}).set_requires_grad();
  engine::Tensors history;
  EXPECT_TRUE(holds_steady(context, [&] {
    if (history.size() == 6) history.clear();
    backward(history.emplace_back(sum(tanh(w))));
  }));
}

TEST(HoldsSteady, NamesARunningTotalAndACycle) {
  engine::Context context;
  const engine::Tensor w = engine::rand(context, {4}).set_requires_grad();
  const engine::Tensor total = engine::zeros(context, {});
  EXPECT_TRUE(
      complaint_about(context, [&] { total += sum(tanh(w)); })
          .starts_with(
              "each step adds 16 bytes, 3 nodes and 0 hooks\nheld by a handle outside the graph -> Add"));
  const std::string cycle = complaint_about(context, [&] {
    const engine::Tensor y = exp(w);
    grad_fn(y).node->keep("output", y.impl());
  });
  EXPECT_NE(cycle.find("held by the cycle"), std::string::npos) << cycle;
}

/// Another engine: the model, but for a `detach` that keeps the graph.
struct Clingy final : model::Model {
  using Model::Model;
  Value detach(const Value& tensor) override {
    Value detached = Model::detach(tensor);
    detached.as<model::Tensor>().grad = model::tensor_of(tensor);
    return detached;
  }
};

/// A machine of the first revision, which has never heard of the later ops or of inference mode.
struct FirstRevision final : model::Model {
  using Model::Model;
  int revision() const override { return 1; }
  void set_inference_mode(bool /*is_on*/) override {}
  Value apply(Op op, std::span<const Value> inputs, const Attrs& attrs) override {
    if (op == Op::Abs || op == Op::Sqrt || op == Op::LogSoftmax || op == Op::Pick)
      throw std::logic_error("unknown op");
    return Model::apply(op, inputs, attrs);
  }
};

TEST(KeepsInvariants, AsksOfAnEarlierMachineOnlyWhatItHas) {
  const auto earlier =
      machine_target("earlier", [](loop::Heap& heap) { return std::make_unique<FirstRevision>(heap); });
  EXPECT_TRUE(keeps_invariants(*earlier, 1, 1000));
}

TEST(KeepsInvariants, TellsASoundMachineFromALeakyOne) {
  const auto sound =
      machine_target("sound", [](loop::Heap& heap) { return std::make_unique<model::Model>(heap); });
  EXPECT_TRUE(keeps_invariants(*sound, 1, 200));
  const auto clingy =
      machine_target("clingy", [](loop::Heap& heap) { return std::make_unique<Clingy>(heap); });
  const std::string complaint = keeps_invariants(*clingy).message();
  // A parameter detaches its data too. Which of the two a seed reaches first depends on the compiler.
  const auto mentions = [&](const char* text) { return complaint.find(text) != std::string::npos; };
  EXPECT_TRUE(mentions(".detach()") || mentions("nn.Parameter(")) << complaint;
}

}  // namespace
}  // namespace leakloop::tests
