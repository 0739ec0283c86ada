#include "properties/generate/generator.h"

#include "fuzz/mutator.h"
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

TEST(Generator, EmitsEveryFormOfTheLanguage) {
  std::string text;
  for (int seed = 0; seed < 4000; ++seed) text += loop::print(generate::generate(seed, 8).program.loop);
  // clang-format off
  for (const char* form : {
      "import torch\n", " as F", "from torch import nn", "k=2", "k=3", "None", "True", "\"none\"", "] = ", ", t", " += ", " -= ",
      " *= ", " /= ", "del t", "del xs", "pass", "print(", "if ", "elif ", "else:", "in range(2)", " in xs", "with ", "def f",
      "return ", "lambda ", "try:", "except RuntimeError", "raise RuntimeError", "if n", "if len(", " % ", " < ", " <= ", " > ",
      " >= ", " == ", " != ", " and ", " or ", "not ", ".append(", ".pop(", ".popleft(", ".clear(", "[*", "*others", "maxlen=",
      "rand(", "randn(", "zeros(", "ones(", "arange(", "rand_like(", "randn_like(", "zeros_like(", "ones_like(",
      "requires_grad=True", "torch.float32", "torch.int32", "torch.int64", ".bool()", ".int()", ".long()", ".float()", ".cuda()",
      ".to(\"cpu\")", "manual_seed(", "empty_cache(", " + ", " - ", " * ", " / ", " ** ", " @ ", "(-", ".mm(", ".div(", ".zero_(",
      "torch.relu(", ".relu()", "leaky_relu(", ".tanh(", ".sigmoid(", ".exp(", ".log(", ".sin(", ".cos(", ".clamp(", ".ceil(",
      ".softmax(", ".sum(", ".mean(", ".argmax(", ".sort(", ".cat(", ".stack(", ".clone(", ".contiguous(", "mse_loss(",
      "F.conv2d(", "avg_pool2d(", ".add_(", ".sub_(", ".mul_(", ".div_(", ".pow_(", ".relu_(", ".tanh_(", ".sigmoid_(", ".exp_(",
      ".log_(", ".sin_(", ".cos_(", ".clamp_(", ".ceil_(", "inplace=True", ".view(", ".reshape(", ".t()", ".transpose(",
      ".unsqueeze(", ".squeeze(", ".expand(", ".chunk(", "[..., ", "None]", "[::2] = ", ".backward()", ".backward(torch.",
      "autograd.backward(", "retain_graph=True", "create_graph=True", "autograd.grad(", ".detach()", ".detach_()", ".data)",
      ".data = ", ".grad = ", ".grad.", ".item()", ".requires_grad_(", ".retain_grad(", ".register_hook(", ".remove()",
      "no_grad(", "enable_grad(", "saved_tensors_hooks(", "checkpoint(", "autograd.Function", ".apply(", "save_for_backward(",
      "saved_tensors\n", "mark_dirty(", "ctx.kept = ", "return y, ", "nn.Linear(", "nn.Conv2d(", "nn.GRUCell(", "nn.ReLU(",
      "nn.LeakyReLU(", "nn.Tanh(", "nn.AvgPool2d(", "nn.MSELoss(", "nn.Sequential(", ".parameters()", "SGD(", "Adam(", ".step()",
      "zero_grad()", "set_to_none=False"}) {
    EXPECT_NE(text.find(form), std::string::npos) << "never generated: " << form;
  }
  // clang-format on
}

TEST(Mutator, KeepsLoopsInTheLanguageAndWithinTheirSize) {
  constexpr std::size_t kMaxSize = 1500;
  std::string text = "no loop at all";
  std::set<std::string> seen;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    const std::string mutant = seed % 5 == 4 ? fuzz::cross_over(text, *seen.begin(), kMaxSize, seed)
                                             : fuzz::mutate(text, kMaxSize, seed);
    if (mutant.empty()) continue;
    ASSERT_LE(mutant.size(), kMaxSize);
    ASSERT_NO_THROW(program_of(mutant)) << mutant;
    seen.insert(text = mutant);
  }
  EXPECT_GT(seen.size(), 300);
}

}  // namespace
}  // namespace leakloop::tests
