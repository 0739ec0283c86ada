#include "fuzz/mutations/mutator.h"

#include "fuzz/search/coverage.h"
#include "properties/loop/printer.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

constexpr std::size_t kMaxMutantBytes = 1500;

int mutator_number(std::string_view name) {
  return static_cast<int>(std::ranges::find(fuzz::mutator_names(), name) - fuzz::mutator_names().begin());
}

/// The different loops that one mutator makes of a parent.
std::set<std::string> mutants_of(const std::string& parent, std::string_view name, int tries) {
  const std::string donor = loop_with("", "other = w.cos()");
  fuzz::Mutator mutator;
  generate::Random random(1);
  std::set<std::string> mutants;
  for (int i = 0; i < tries; ++i) {
    if (const auto input = mutator.apply({mutator_number(name)}, parent, kMaxMutantBytes, random, donor))
      mutants.insert(input->text);
  }
  return mutants;
}

const std::string kParent = R"(import torch

w = torch.rand(2, 2, requires_grad=True)
for i in range(9):
    a = w.sin().exp()
    b = a * 3
    if i % 2 == 0:
        c = a.tanh()
    (a + b).sum().backward()
)";

TEST(Mutator, EachMakesItsOwnChange) {
  // For each mutator, something that one of its mutants has and the parent has not.
  const std::map<std::string_view, std::string> signs{
      {"fresh_loop", "for i in range(100):"},
      {"crossover", ".cos()"},
      {"trim", "    b = a * 3\n    (a + b)"},
      {"extend_tensor", "    t0 = w.sin()\n    t0.retain_grad()\n    a = t0.exp()"},
      {"pass_through_op", "    t0 = a.detach()\n    b = t0 * 3"},
      {"view_tensors", "b = a[...] * 3"},
      {"swap_in_tensor", "(a + a)"},
      {"checkpoint_expression",
       "    def f0(a):\n        return a * 3\n    b = checkpoint(f0, a, use_reentrant=False)"},
      {"insert_statements", ".register_hook("},
      {"repeat_statement", "    b = a * 3\n    b = a * 3\n"},
      {"move_statement", "a.tanh()\n    b = a * 3\n    (a + b)"},
      {"enclose_statements", "    with torch.no_grad():\n        b = a * 3\n"},
      {"change_literal", "a * 5"},
      {"change_backward", ".backward(create_graph=True)"},
      {"delete_statement", "        pass\n"},
      {"simplify_expression", "a = w.sin()\n"},
      {"unwrap_block", "3\n    c = a.tanh()"},
      {"bypass_op", "b = a\n"},
      {"bypass_variable", "(a + a)"},
  };
  ASSERT_EQ(loop::print(loop::parse(kParent)), kParent);
  for (const std::string_view name : fuzz::mutator_names()) {
    ASSERT_TRUE(signs.contains(name)) << name;
    const std::string& sign = signs.at(name);
    ASSERT_EQ(kParent.find(sign), std::string::npos) << name;
    const std::set<std::string> mutants = mutants_of(kParent, name, 1000);
    EXPECT_FALSE(mutants.contains(kParent)) << name;
    EXPECT_TRUE(std::ranges::any_of(mutants, [&](const std::string& mutant) {
      return mutant.find(sign) != std::string::npos;
    })) << name;
  }
}

TEST(Mutator, MostMutantsDescendFromTheirParent) {
  fuzz::Mutator mutator;
  int descendants = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const std::string text = mutator.mutate(kParent, kMaxMutantBytes, seed).value().text;
    ASSERT_NE(text, kParent);
    descendants += static_cast<int>(text.find("for i in range(9):") != std::string::npos);
  }
  EXPECT_GT(descendants, 170);
}

TEST(Mutator, GivesTheTextAndThePredictionOfOneLoop) {
  fuzz::Mutator mutator;
  std::vector<std::string> corpus{"no loop at all"};
  for (std::uint64_t seed = 0; seed < 1500; ++seed) {
    generate::Random random(seed);
    const std::string& parent = random.pick(corpus);
    std::optional<fuzz::Input> input =
        seed % 8 == 7 ? mutator.trim(corpus.back(), seed) : mutator.mutate(parent, kMaxMutantBytes, seed);
    if (!input) continue;
    ASSERT_LE(input->text.size(), seed % 8 == 7 ? corpus.back().size() - 1 : kMaxMutantBytes);
    const generate::Specimen again = generate::predict(loop::parse(input->text));
    ASSERT_EQ(again.program.loop, input->specimen.program.loop) << input->text;
    ASSERT_EQ(again.prediction.trace.last.live, input->specimen.prediction.trace.last.live) << input->text;
    corpus.push_back(input->text);
  }
  EXPECT_GT(corpus.size(), 1300);
}

TEST(Yield, FavoursWhatIsKeptForLessWorkAndStarvesNothing) {
  fuzz::Yield yield(3);
  for (int round = 0; round < 1000; ++round) {
    yield.record(std::array{0}, 100, round % 5 == 0);
    yield.record(std::array{1}, 400, round % 5 == 0);
    yield.record(std::array{2}, 100, false);
  }
  EXPECT_GT(yield.weights()[0], yield.weights()[1]);
  EXPECT_GT(yield.weights()[1], yield.weights()[2]);
  EXPECT_GT(yield.weights()[2], 0);
}

TEST(OwnershipFeatures, TellOneTensorFromTwoAndComeFromTheTarget) {
  const auto features_of = [](const std::string& body, const EngineOptions& engine = {}) {
    std::vector<OwnershipFeature> features;
    check_text(loop_with("", body), engine, {.ownership_features = &features});
    std::set<std::uint64_t> hashes;
    for (const OwnershipFeature& feature : features) hashes.insert(feature.hash);
    return hashes;
  };
  const std::string two = "a = w.exp()\nb = w.exp()\na.retain_grad()\n";
  EXPECT_EQ(features_of(two + "a.register_hook(print)"),
            features_of("x = w.sin()\nx.retain_grad()\nx.register_hook(print)"));
  EXPECT_NE(features_of(two + "a.register_hook(print)"), features_of(two + "b.register_hook(print)"));
  // The model is the same here, and only the engine's heap differs.
  const std::string product = "with torch.no_grad(): y = w @ w\ny.detach()";
  EXPECT_NE(features_of(product), features_of(product, {.defects = {"no-grad-records"}}));
}

TEST(Coverage, AGainLastsUntilItIsClaimed) {
  std::array<std::uint8_t, 4> edges{0, 200, 0, 0};
  std::array<std::uint8_t, 8> ownership{};
  fuzz::Coverage coverage(edges, ownership);
  const std::array<OwnershipFeature, 3> features{{{3}, {5}, {13}}};
  for (const std::size_t expected : {3, 3, 0}) {
    ownership = {};
    const fuzz::Coverage::Gain gain = coverage.measure(features);
    EXPECT_EQ(gain.size(), expected);
    if (std::exchange(edges[1], 7) == 7) coverage.claim(gain);
  }
}

}  // namespace
}  // namespace leakloop::tests
