#include "steps/generator.h"
#include "steps/printer.h"
#include "steps/reader.h"
#include "steps/shrink.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

steps::TargetFile built_in_target(const std::string& name) {
  return steps::read_target_file(source_dir() / "targets" / (name + ".toml"));
}

class BuiltInTarget : public testing::TestWithParam<std::string> {};

TEST_P(BuiltInTarget, StepsAndTheirMutantsAreClosedAndReadBack) {
  const steps::TargetFile target = built_in_target(GetParam());
  steps::Generator generator(target);
  steps::Random random(1);
  int changed = 0;
  for (int run = 0; run < 200; ++run) {
    const steps::Step parent = generator.generate(random);
    const steps::Step mutant = generator.mutate(parent, random, &parent);
    changed += mutant == parent ? 0 : 1;
    for (const steps::Step& step : {parent, mutant}) {
      const std::string script = steps::print_script(target, step);
      steps::Step repaired = step;
      steps::repair(target, repaired);
      ASSERT_EQ(steps::print_script(target, repaired), script);
      ASSERT_EQ(steps::print_script(target, steps::read_step(target, script)), script);
    }
  }
  EXPECT_GT(changed, 150);
}

INSTANTIATE_TEST_SUITE_P(, BuiltInTarget, testing::Values("torch", "paddle", "mlx"),
                         [](const auto& info) { return info.param; });

TEST(Steps, EveryFormOfPyTorchIsEmitted) {
  const steps::TargetFile target = built_in_target("torch");
  steps::Generator generator(target);
  steps::Random random(1);
  steps::FormSet emitted;
  for (int run = 0; run < 10'000; ++run) emitted.merge(steps::forms_of(generator.generate(random)));
  for (int form = 0; form < std::ssize(target.forms); ++form)
    EXPECT_TRUE(emitted.contains(form)) << target.forms[form].name;
}

TEST(Steps, ShrinkingLeavesOnlyWhatTheFindingNeeds) {
  const steps::TargetFile target = built_in_target("mlx");
  const int needed = target.find_form("in_place").value_or(-1);
  const auto holds = [&](const steps::Step& step) { return steps::forms_of(step).contains(needed); };
  steps::Generator generator(target);
  steps::Random random(1);
  for (int shrunk = 0; shrunk < 20;) {
    const steps::Step step = generator.generate(random);
    if (!holds(step)) continue;
    const std::string script = steps::print_script(target, steps::shrink(target, step, holds));
    EXPECT_EQ(steps::count_statements(steps::read_step(target, script)), 2) << script;
    ++shrunk;
  }
}

}  // namespace
}  // namespace leakloop::tests
