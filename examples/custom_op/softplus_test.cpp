// An op of your own, whose derivative needs its output. The first test fails on purpose, and names the cycle.

#include <leakloop/gtest.h>

namespace {

using namespace leakloop::engine;

struct Softplus final : Node {
  using Node::Node;
  std::string_view name() const override { return "Softplus"; }

  Tensors backward(Tensors grads, const std::vector<bool>& /*needed*/) override {
    const Tensor y = output.defined() ? output : unpack()[0];
    return {grads[0] * (-exp(-y) + 1)};
  }
  // Reports name what is shown here.
  void visit(const RefVisitor& visitor) override {
    Node::visit(visitor);
    visitor("output", output.impl());
  }

  Tensor output;
};

Tensor softplus(const Tensor& x, bool leaky) {
  Tensor y = log(exp(x.detach()) + 1);
  if (!records({&x, 1})) return y;
  const Ref<Softplus> node = make<Softplus>(x.context());
  node->inputs.push_back({gradient_edge(x), x.sizes()});
  node->outputs.push_back({.sizes = y.sizes()});
  set_history(y, {node, 0});
  if (leaky) {
    node->output = y;  // but y owns this node
  } else {
    node->saved.push_back(Saved::output(y, 0));
  }
  return y;
}

TEST(Softplus, KeepingTheOutput) {
  Context context;
  const Tensor w = rand(context, {8}).set_requires_grad();
  EXPECT_TRUE(leakloop::holds_steady(context, [&] { backward(sum(softplus(w, true))); }));
}

TEST(Softplus, SavingTheOutput) {
  Context context;
  const Tensor w = rand(context, {8}).set_requires_grad();
  EXPECT_TRUE(leakloop::holds_steady(context, [&] { backward(sum(softplus(w, false))); }));
}

}  // namespace
