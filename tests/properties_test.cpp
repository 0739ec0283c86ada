// One RapidCheck property for each invariant. LEAKLOOP_SEED and LEAKLOOP_RUNS change the defaults.

#include <cstring>

#include "engine/core/defects.h"
#include "properties/generate/property.h"
#include "properties/loop/printer.h"
#include "properties/loop/walk.h"
#include "properties/targets/metered_device.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

/// A cpu on which freeing a block wipes the start of the one before, as if a tensor had been freed too early.
class Forgetful final : public MeteredDevice {
 public:
  Forgetful() : MeteredDevice(engine::cpu_device()) {}
  void set_accessible(std::byte* memory, std::int64_t /*bytes*/, bool accessible) noexcept override {
    if (accessible) {
      live_.insert(memory);
    } else if (live_.erase(memory) > 0 && live_.contains(memory - 512)) {
      std::memset(memory - 512, 0, 4);
    }
  }

 private:
  std::set<std::byte*> live_;
};

struct Subject {
  Invariant invariant;
  int runs;
  std::string defect;  ///< one that breaks it; if none does, a Forgetful device must
};

class InvariantProperty : public testing::TestWithParam<Subject> {};

TEST_P(InvariantProperty, Holds) {
  const std::uint64_t seed = setting("LEAKLOOP_SEED", 1 + static_cast<int>(GetParam().invariant));
  const auto runs = static_cast<int>(setting("LEAKLOOP_RUNS", GetParam().runs));
  if (const auto found =
          find_bug(*engine_target({"cpu"}), Invariants::only(GetParam().invariant), seed, runs)) {
    FAIL() << found->signature << " with LEAKLOOP_SEED=" << seed << "\n" << loop::print(found->loop);
  }
}

TEST_P(InvariantProperty, CanFail) {
  const std::string& defect = GetParam().defect;
  const auto broken =
      defect.empty() ? engine_target_on(std::make_shared<Forgetful>()) : engine_target({"cpu", {defect}});
  const auto found = find_bug(*broken, Invariants::only(GetParam().invariant), 1, 5000);
  ASSERT_TRUE(found);
  EXPECT_TRUE(found->signature.starts_with(name_of(GetParam().invariant))) << found->signature;
}

INSTANTIATE_TEST_SUITE_P(Each, InvariantProperty,
                         testing::Values(Subject{Invariant::SteadyState, 500, "saved-output-cycle"},
                                         Subject{Invariant::Liveness, 1000, "detach-keeps-graph"},
                                         Subject{Invariant::Teardown, 500, "accumulator-cycle"},
                                         Subject{Invariant::NoGrad, 500, "no-grad-records"},
                                         Subject{Invariant::Backward, 500, "backward-keeps-saved"},
                                         Subject{Invariant::Allocator, 500, "no-coalesce"},
                                         Subject{Invariant::AllocationFailure, 25, "oom-unwind"},
                                         Subject{Invariant::Gradients, 500, ""},
                                         Subject{Invariant::Waste, 1000, "mul-saves-both"}),
                         [](const auto& subject) { return identifier(name_of(subject.param.invariant)); });

class PlantedDefect : public testing::TestWithParam<engine::DefectInfo> {};

TEST_P(PlantedDefect, IsFoundAndShrunkToWhatTheHealthyEnginePasses) {
  Invariants invariants = GetParam().is_waste() ? Invariants::only(Invariant::Waste) : Invariants::standard();
  if (GetParam().defect == engine::Defect::OomUnwind) invariants = Invariants::all();
  const auto found =
      find_bug(*engine_target({.defects = {std::string(GetParam().name)}}), invariants, 1, 20'000);
  ASSERT_TRUE(found);
  const std::string text = loop::print(found->loop);
  EXPECT_LE(loop::count_statements(found->loop), 10) << text;
  const Verdict healthy = check_text(text, {}, {.invariants = invariants}).verdict;
  // Where the bug is that the target does not raise, the repro needs its error.
  const bool may_raise = found->signature.ends_with(stored_text(Cause::RaisesDifferently));
  EXPECT_TRUE(healthy == Verdict::Steady || healthy == Verdict::Grows ||
              (may_raise && healthy == Verdict::Error))
      << text;
}

/// By these rules the engine and the model agree on all that is saved, so no other invariant could show this.
TEST(Waste, IsFoundInPyTorchsTableOfWhatOpsSave) {
  const CheckOptions options{.invariants = Invariants::standard().with(Invariant::Waste),
                             .rules = Rules::PyTorch};
  for (const auto& [call, signature, bytes] : std::vector<std::tuple<std::string, std::string, int>>{
           {"avg_pool2d((w + 1)[None], 2)", "waste: AvgPool saves input 0 for nothing", 16},
           {"conv2d((w + 1)[None, None], torch.rand(1, 1, 1, 1))", "waste: Conv saves input 0 for nothing",
            16},
           {"mse_loss(w, torch.rand(8, 2, 2))", "waste: the result of MseLoss keeps a much larger storage",
            124}}) {
    const std::string text = loop_with("", "torch.nn.functional." + call + ".sum().backward()");
    const Report report = check_text(text, {}, options);
    EXPECT_EQ(report.signature, signature);
    EXPECT_EQ(report.waste.value_or(Waste()).bytes, bytes) << call;
    EXPECT_EQ(check_text(text, {}, {.invariants = options.invariants}).verdict, Verdict::Steady) << call;
  }
}

TEST(Causes, TheTableHasThemInTheOrderOfTheEnumeration) {
  EXPECT_EQ(stored_text(Cause::RunningTotal), "a running total of graphs");
  EXPECT_EQ(stored_text(Cause::Unknown), "unknown");
  EXPECT_EQ(stored_text(Cause::BlocksDoNotTile), "blocks do not tile their segment");
  EXPECT_EQ(stored_text(Cause::SavedTensorChanged), "a saved tensor that is changed afterwards");
}

/// The deep ones take too many loops. Their repros are in the corpus, and `bench/run deep` hunts them.
std::vector<engine::DefectInfo> shallow_defects() {
  std::vector<engine::DefectInfo> shallow;
  std::ranges::copy_if(engine::defect_catalogue(), std::back_inserter(shallow),
                       std::not_fn(&engine::DefectInfo::is_deep));
  return shallow;
}

INSTANTIATE_TEST_SUITE_P(Each, PlantedDefect, testing::ValuesIn(shallow_defects()),
                         [](const auto& defect) { return identifier(defect.param.name); });

}  // namespace
}  // namespace leakloop::tests
