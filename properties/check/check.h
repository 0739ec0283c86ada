#pragma once

// The one check behind the properties, the fuzzer, the shrinker, replay and the command line.

#include "properties/explain/growth.h"
#include "properties/invariants/invariants.h"
#include "properties/trace/report.h"

namespace leakloop {

struct CheckOptions {
  loop::Budget budget;
  Invariants invariants = Invariants::standard();
  /// Finding the holder of growth takes another run of the model.
  bool explain_growth = true;
  /// Where one loop can affect the next, this runs the loop in a new process, and for more iterations.
  bool fresh = true;
  /// As in a Plan. The fuzzer is guided by these.
  std::vector<OwnershipFeature>* ownership_features = nullptr;
  /// Of the model, and of the engine if that is the target.
  Rules rules = Rules::Engine;
  /// This is called as each check begins. A worker shows through it that it is alive while it shrinks.
  std::function<void()> on_check;
};

/// The verdict of a correct target.
Verdict expectation(const model::Prediction& prediction);

/// Throws Refusal if the loop steps outside the language.
Report check(const loop::Program& program, Target& target, const CheckOptions& options = {});
/// The same where the model has already run, with the same budget.
Report check(const loop::Program& program, model::Prediction prediction, Target& target,
             const CheckOptions& options);
/// Adds one of the costly invariants to a report, unless that is undecided or has a bug already.
void check_further(const loop::Program& program, Target& target, Invariant costly,
                   const CheckOptions& options, Report& report);

}  // namespace leakloop
