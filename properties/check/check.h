#pragma once

// The one check behind the properties, the fuzzer, the shrinker, replay and the command line.

#include "properties/check/verdict.h"
#include "properties/explain/growth.h"
#include "properties/invariants/invariants.h"

namespace leakloop {

struct CheckOptions {
  loop::Budget budget;
  Invariants invariants = Invariants::standard();
  /// Finding the holder of growth takes another run of the model.
  bool explain_growth = true;
  /// For PyTorch: in a new process, and for more iterations.
  bool fresh = true;
};

struct Report {
  Verdict verdict = Verdict::Undecided;
  Verdict expected = Verdict::Undecided;  ///< what a correct target gets
  std::string signature;                  ///< of a leak, a fault or growth
  std::string message;

  std::optional<std::string> holder;
  std::optional<int> line;
  std::optional<int> iteration;  ///< in which a leak or a fault first shows
  std::vector<std::string> chain;
  std::optional<GrowthExplanation> growth;
  std::optional<Raised> error;
  bool collectable = false;  ///< whether Python's collector frees what grows; only PyTorch can tell

  // Measured on the target.
  int period = 1;
  double bytes_per_iteration = 0;
  double nodes_per_iteration = 0;
  double hooks_per_iteration = 0;
  std::int64_t live_bytes = 0;  ///< the most at the end of an iteration, within the last period

  model::Prediction prediction;
  Trace trace;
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
