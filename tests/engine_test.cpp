// The engine as a C++ library.

#include "engine/autograd/backward.h"
#include "engine/ops/ops.h"
#include "tests/support.h"

namespace leakloop::engine {
namespace {

TEST(Engine, TrainsAndThenHoldsOnlyTheParameter) {
  Context context;
  const Tensor w = zeros(context, {2}).set_requires_grad();
  for (int step = 0; step < 50; ++step) {
    backward(sum(pow(w - 3, 2)));
    const NoGrad no_grad(context);
    w -= w.grad() * 0.25;
    w.set_grad({});
  }
  EXPECT_EQ(w.values(), (std::vector<double>{3, 3}));
  EXPECT_EQ(context.memory().requested.current, 8);
  EXPECT_EQ(context.autograd().nodes.live, 0);
}

TEST(Engine, AHookReplacesTheGradientUntilItIsRemoved) {
  Context context;
  const Tensor w = ones(context, {}).set_requires_grad();
  const HookHandle handle = register_hook(w, [](const Tensor& grad) { return grad * 10; });
  backward(w * 2);
  handle.remove();
  backward(w * 2);
  EXPECT_EQ(w.grad().item(), 22);
}

TEST(Engine, AContextFreesItsCycles) {
  const auto witness = std::make_shared<int>();
  {
    Context context;
    const Tensor w = rand(context, {3}).set_requires_grad();
    register_hook(w, [w, witness](const Tensor&) { return Tensor(); });
    backward(sum(w * w), {.create_graph = true});
  }
  EXPECT_EQ(witness.use_count(), 1);
}

TEST(Engine, AMillionNodesNeedNoStack) {
  constexpr int kLength = 1'000'000;
  Context context(meta_device());
  const Tensor w = rand(context, {}).set_requires_grad();
  Tensor chain = w;
  for (int i = 0; i < kLength; ++i) chain = clone(chain);
  backward(chain);
  EXPECT_EQ(context.autograd().nodes.live, kLength + 1);
  chain = {};
  EXPECT_EQ(context.autograd().nodes.live, 0);
}

}  // namespace
}  // namespace leakloop::engine
