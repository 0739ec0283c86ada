#pragma once

// The part of a worker that checks closed steps, for RapidCheck, libFuzzer and the sweep alike.

#include "fuzz/search/hunter.h"
#include "steps/triage.h"

namespace leakloop::fuzz {

class StepHunter {
 public:
  /// Waits for the framework. Throws if the target cannot run.
  explicit StepHunter(Hunter& hunter);

  /// Runs a step, counts it, and announces each new cause that it has.
  steps::Outcome examine(const steps::Step& step, bool with_features = false);
  /// Takes note that a step has joined the corpus.
  void count_as_kept(const steps::Step& step);

  const steps::TargetFile& target() const { return target_; }
  steps::Generator& generator() { return generator_; }

 private:
  void count(const steps::Outcome& outcome);

  Hunter& hunter_;
  const steps::TargetFile& target_;
  steps::Generator generator_;
  steps::Triage triage_;
};

}  // namespace leakloop::fuzz
