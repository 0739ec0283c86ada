#include "properties/shrink/shrink.h"

#include "properties/loop/printer.h"
#include "properties/loop/walk.h"
#include "properties/shrink/shrinking.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

TEST(Shrink, EachPassMakesItsOwnStep) {
  using namespace shrinker;
  const std::vector<std::tuple<void (*)(Shrinking&), std::string, std::string>> table{
      {drop_statements, "x = w.sin()\nx.sum()\ny = w.exp()", "w.exp()"},
      {unwrap_blocks, "if i % 2 == 0:\n w.exp()", "w.exp()"},
      {bypass_ops, "(w @ w + 1).exp().sum(dim=0)", "w.exp()"},
      {inline_variables, "x = w.sin()\nx.exp()", "torch.rand(2, 2, requires_grad=True).sin().exp()"},
      {inline_functions, "def f(x): return x.exp()\ny = f(w)", "y = w.exp()"},
      {inline_functions, "(lambda x, k=2: x.exp() * k)(w)", "w.exp() * 2"},
      {simplify_ops, "torch.sigmoid(w @ w)", "(w + w).exp()"},
      {shrink_numbers, "(w.sum() * torch.rand(64, 8)).exp()", "(w.sum() * torch.rand(1, 1)).exp()"},
      {rename_in_order, "first = w.exp()", "b = a.exp()"},
  };
  const auto target = engine_target({.defects = {"saved-output-cycle"}});
  for (const auto& [pass, before, after] : table) {
    const std::string text = loop_with("", before);
    Shrinking shrinking(loop::parse(text), check(program_of(text), *target).signature, *target, {});
    pass(shrinking);
    EXPECT_EQ(shrinking.loop().body(), loop::parse_block(after)) << loop::print(shrinking.loop());
  }
}

TEST(Shrink, InlinesCallsOnBothSidesOfABlock) {
  const auto target = engine_target({.defects = {"saved-output-cycle"}});
  const std::string text =
      loop_with("def f(x):\n a = x\n b = a\n c = b\n return c.exp()", "if i:\n f(w)\nf(w)");
  shrinker::Shrinking shrinking(loop::parse(text), check(program_of(text), *target).signature, *target, {});
  shrinker::inline_functions(shrinking);  // which makes it longer, and so is not kept
  EXPECT_EQ(shrinking.loop(), loop::parse(text));
}

TEST(Shrink, KeepsToOneOfTwoBugs) {
  const EngineOptions engine{.defects = {"saved-output-cycle", "hook-remove-keeps"}};
  const std::string hook = "handle = w.register_hook(lambda g: g)\nhandle.remove()\n";
  std::set<std::string> signatures;
  for (const std::string& body : {hook + "w.exp()", "w.exp()\n" + hook}) {
    const std::string text = loop_with("", body);
    const std::string signature = check_text(text, engine).signature;
    const std::string small = loop::print(shrink(loop::parse(text), signature, *engine_target(engine), {}));
    EXPECT_EQ(check_text(small, engine).signature, signature);
    EXPECT_EQ(small.find("register_hook") != std::string::npos, body.starts_with(hook)) << small;
    signatures.insert(signature);
  }
  EXPECT_EQ(signatures.size(), 2);
}

/// A framework on which every loop with `exp` hangs. It records how long each such run would be waited for.
class Hanging final : public Target {
 public:
  std::string name() const override { return "hanging"; }
  const TargetProfile& profile() const override { return kPyTorchProfile; }
  Trace run(const loop::Program& program, const Plan& plan) override {
    Trace trace;
    trace.iterations.resize(plan.iterations);
    if (loop::print(program.loop).find("exp") == std::string::npos) return trace;
    waits.push_back(plan.budget.seconds);
    trace.iterations.clear();
    trace.hung = true;
    trace.crash = "a hang in an operation";
    trace.error = {0, 0, "Crash", *trace.crash};
    return trace;
  }

  std::vector<int> waits;
};

TEST(Shrink, WaitsInFullForAHangOnlyOnceAndShowsThatItIsAlive) {
  const std::string text = loop_with("", "a = w.sin()\nb = w.exp()\nc = w.cos()");
  Hanging target;
  std::size_t checks = 0;
  const CheckOptions options{.budget = loop::Budget::for_campaigns(), .on_check = [&] { ++checks; }};
  const std::string signature = check(program_of(text), target, options).signature;
  target.waits.clear();
  EXPECT_EQ(loop::count_statements(shrink(loop::parse(text), signature, target, options)), 1);
  EXPECT_EQ(std::ranges::count(target.waits, options.budget.seconds), 1);
  EXPECT_GT(std::ranges::count(target.waits, loop::Budget::kBriefHangSeconds), 2);
  EXPECT_GT(checks, target.waits.size());
}

}  // namespace
}  // namespace leakloop::tests
