#pragma once

// The checks, as predicates for EXPECT_TRUE. Link leakloop::checks and GoogleTest.

#include <gtest/gtest.h>

#include "leakloop/engine.h"
#include "properties/generate/property.h"
#include "properties/loop/printer.h"
#include "properties/targets/engine_step.h"
#include "properties/targets/machine_target.h"

namespace leakloop {

/// Whether calling `step` again and again leaves the memory of `context` as it is. If not, it says what grows
/// and who holds it.
inline testing::AssertionResult holds_steady(engine::Context& context, const std::function<void()>& step,
                                             int window = kStepWindow) {
  const std::optional<std::string> growth = find_step_growth(context, step, window);
  return growth ? testing::AssertionFailure() << *growth : testing::AssertionSuccess();
}

/// Whether `target` keeps the invariants on generated loops. If not, it gives a shrunk loop.
inline testing::AssertionResult keeps_invariants(Target& target, std::uint64_t seed = 1, int runs = 1000,
                                                 Invariants invariants = Invariants::standard()) {
  const std::optional<Counterexample> found = find_bug(target, invariants, seed, runs);
  if (!found) return testing::AssertionSuccess();
  return testing::AssertionFailure() << found->signature << ", with the seed " << seed << "\n"
                                     << loop::print(found->loop);
}

}  // namespace leakloop
