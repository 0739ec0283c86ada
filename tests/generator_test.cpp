#include "properties/generate/generator.h"

#include "properties/loop/library/library.h"
#include "properties/loop/printer.h"
#include "properties/model/predict.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

TEST(Generator, TheSeedDecidesTheLoop) {
  EXPECT_EQ(generate::generate(7).program.loop, generate::generate(7).program.loop);
  EXPECT_NE(generate::generate(7).program.loop, generate::generate(8).program.loop);
}

TEST(Generator, MostLoopsRunAndSomeRaise) {
  constexpr int kLoops = 1000;
  int raised = 0;
  for (int seed = 0; seed < kLoops; ++seed) {
    const Plan plan{.iterations = 12, .budget = loop::Budget::for_campaigns()};
    raised += static_cast<int>(model::run_on_model(generate::generate(seed).program, plan).error.has_value());
  }
  EXPECT_GT(raised, 0);
  EXPECT_LE(raised, kLoops / 10);
}

/// Takes out of `missing` the parts of the library that a compiled loop names.
void cross_off(const loop::Loop& loop, std::set<std::string>& missing) {
  loop::for_each_expression(loop.statements, [&](const loop::Expr& expr) {
    if (expr.binding.builtin != nullptr) missing.erase(expr.binding.builtin->name);
    if (expr.binding.member != nullptr) missing.erase("." + expr.text);
  });
}

TEST(Generator, EmitsEveryFormAndAllOfTheLibrary) {
  std::set<std::string> missing;
  for (const loop::Builtin& builtin : loop::library().all()) {
    if (!builtin.is_convenience) missing.insert(builtin.name);
  }
  ASSERT_TRUE(missing.contains("torch.nn.Sigmoid") && missing.contains(".needs_input_grad"));
  // These modules occur only in import statements, which bind no expression.
  for (const char* imported : {"builtins", "collections", "torch.utils", "torch.utils.checkpoint"})
    missing.erase(imported);
  std::set<std::string_view> unused(generate::form_names().begin(), generate::form_names().end());
  for (int seed = 0; seed < 30'000 && missing.size() + unused.size() > 0; ++seed) {
    const generate::Specimen specimen = generate::generate(seed, 8);
    if (specimen.prediction.trace.error) continue;
    cross_off(specimen.program.loop, missing);
    loop::for_each_statement(specimen.program.loop.statements, [&](const loop::Stmt& stmt) {
      for (const int form : stmt.forms) unused.erase(generate::form_names()[form]);
    });
  }
  EXPECT_EQ(missing, std::set<std::string>());
  EXPECT_EQ(unused, std::set<std::string_view>());
}

TEST(Generator, EmitsEveryFormOfSyntax) {
  std::string text;
  for (int seed = 0; seed < 4000; ++seed) text += loop::print(generate::generate(seed, 8).program.loop);
  // clang-format off
  for (const char* form : {
      "import torch\n", " as F", "from torch import nn", "k=2", "k=3", "None", "True", "\"none\"", "] = ", ", t", " += ",
      " -= ", " *= ", " /= ", "del t", "del xs", "pass", "if ", "elif ", "else:", "in range(2)", " in xs", "with ",
      "def f", "return ", "lambda ", "try:", "except RuntimeError", "raise RuntimeError", "if n", "if len(", " % ",
      " < ", " <= ", " > ", " >= ", " == ", " != ", " and ", " or ", "not ", "[*", "*others", "maxlen=",
      "requires_grad=True", " + ", " - ", " * ", " / ", " ** ", " @ ", "(-", "inplace=True", "[..., ", "None]",
      "[::2] = ", ".backward(torch.", "retain_graph=True", "create_graph=True", ".data = ", ".grad = ", "ctx.kept = ",
      "return y, ", "set_to_none=False"}) {
    EXPECT_NE(text.find(form), std::string::npos) << "never generated: " << form;
  }
  // clang-format on
}

TEST(Generator, CountsTheFormsThatWereDroppedOrRaised) {
  const auto mark = [](const char* form) {
    return std::string{'\1', static_cast<char>(generate::form_number(form))};
  };
  const std::string text = "import torch\nfor i in range(9):\n" + mark("bind_new") + " x = torch.rand(2)\n" +
                           mark("backward") + " x.nothing()\n" + mark("rebind") + " x = x[5]\n";
  std::set<bool> raises;
  for (int seed = 0; seed < 20; ++seed) {
    generate::Random random(seed);
    const generate::Specimen specimen = generate::repair({generate::parse_drafted(text)}, random);
    const generate::FormUses uses = generate::form_uses(specimen);
    const int backward = generate::form_number("backward");
    const int rebind = generate::form_number("rebind");
    const bool raised = specimen.prediction.trace.error.has_value();
    EXPECT_EQ(uses.emitted.size(), 3);
    EXPECT_EQ(uses.dropped, raised ? std::vector{backward} : (std::vector{backward, rebind}));
    EXPECT_EQ(uses.raised, raised ? std::vector{rebind} : std::vector<int>());
    raises.insert(raised);
  }
  EXPECT_EQ(raises.size(), 2);
}

}  // namespace
}  // namespace leakloop::tests
