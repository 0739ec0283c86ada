// One RapidCheck property for each invariant. LEAKLOOP_SEED and LEAKLOOP_RUNS change the defaults.

#include "engine/core/defects.h"
#include "properties/generate/property.h"
#include "properties/loop/printer.h"
#include "properties/loop/walk.h"
#include "properties/shrink/shrink.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

/// A shrunk loop that breaks one of the invariants, if there is one among `runs`.
std::optional<Counterexample> search(Invariants invariants, const EngineOptions& engine, std::uint64_t seed,
                                     int runs) {
  const auto target = engine_target(engine);
  const CheckOptions options{
      .budget = loop::Budget::for_campaigns(), .invariants = invariants, .explain_growth = false};
  const auto property = [&](const loop::Program& program) -> std::optional<std::string> {
    try {
      const Report report = check(program, *target, options);
      if (is_bug(report.verdict)) return report.signature;
    } catch (const loop::Refusal&) {  // NOLINT(bugprone-empty-catch): it reads a name too late
    }
    return std::nullopt;
  };
  std::optional<Counterexample> found = falsify(property, seed, runs);
  if (found) found->loop = shrink(found->loop, found->signature, *target, options);
  return found;
}

struct Subject {
  Invariant invariant;
  int runs;
  std::string defect;  ///< one that breaks it
};

class InvariantProperty : public testing::TestWithParam<Subject> {};

TEST_P(InvariantProperty, Holds) {
  const std::uint64_t seed = setting("LEAKLOOP_SEED", 1 + static_cast<int>(GetParam().invariant));
  const auto runs = static_cast<int>(setting("LEAKLOOP_RUNS", GetParam().runs));
  if (const auto found = search(Invariants::only(GetParam().invariant), {.device = "cpu"}, seed, runs)) {
    FAIL() << found->signature << " with LEAKLOOP_SEED=" << seed << "\n" << loop::print(found->loop);
  }
}

TEST_P(InvariantProperty, CanFail) {
  const auto found = search(Invariants::only(GetParam().invariant), {"cpu", {GetParam().defect}}, 1, 5000);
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
                                         Subject{Invariant::AllocationFailure, 25, "oom-unwind"}),
                         [](const auto& subject) { return identifier(name_of(subject.param.invariant)); });

class PlantedDefect : public testing::TestWithParam<engine::DefectInfo> {};

TEST_P(PlantedDefect, IsFoundAndShrunkToWhatTheHealthyEnginePasses) {
  const Invariants invariants =
      GetParam().defect == engine::Defect::OomUnwind ? Invariants::all() : Invariants::standard();
  const auto found = search(invariants, {.defects = {std::string(GetParam().name)}}, 1, 20'000);
  ASSERT_TRUE(found);
  const std::string text = loop::print(found->loop);
  EXPECT_LE(loop::count_statements(found->loop), 10) << text;
  const Verdict healthy = check_text(text, {}, {.invariants = invariants}).verdict;
  EXPECT_TRUE(healthy == Verdict::Steady || healthy == Verdict::Grows) << text;
}

INSTANTIATE_TEST_SUITE_P(Each, PlantedDefect,
                         testing::ValuesIn(engine::defect_catalogue().begin(),
                                           engine::defect_catalogue().end()),
                         [](const auto& defect) { return identifier(defect.param.name); });

}  // namespace
}  // namespace leakloop::tests
