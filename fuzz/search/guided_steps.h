#pragma once

// The half of a libFuzzer worker whose inputs are closed steps.

#include <unordered_map>

#include "fuzz/search/coverage.h"
#include "fuzz/search/replay_queue.h"
#include "fuzz/search/step_hunter.h"

namespace leakloop::fuzz {

class GuidedSteps {
 public:
  GuidedSteps(Hunter& hunter, Coverage coverage, ReplayQueue& stored);

  /// A new step, or a mutant of `parent`; or text that is no step, to make libFuzzer choose again.
  std::string next_input(std::string_view parent, std::string_view donor, std::uint64_t seed);
  /// The input for a file of the corpus. Throws Refusal unless the target's forms have all of it.
  std::string input_for(const StoredLoop& stored) const;
  /// Checks an input, and returns whether libFuzzer may keep it.
  bool test(std::string_view text, bool is_stored);

  bool is_trimming() const { return trimming_.has_value(); }
  /// Keeps the step that is being trimmed, if there is one.
  void finish();

 private:
  /// A step that adds coverage, on its way into the corpus. See Note [Trimming].
  struct Candidate {
    steps::Step step;
    Coverage::Gain gain;
    std::int64_t work = 0;
    std::size_t untried = 0;  ///< how many of its first statements may yet be dropped
  };
  struct Parent {
    steps::Step step;
    std::int64_t work = 0;
  };

  std::string hand_over(steps::Step step);
  std::string next_trim();
  void keep(const Candidate& candidate, bool is_stored);

  Hunter& hunter_;
  StepHunter steps_;
  Coverage coverage_;
  ReplayQueue& stored_;
  std::optional<std::pair<std::string, steps::Step>>
      pending_;  ///< the input that libFuzzer is about to pass back
  std::optional<Candidate> trimming_;
  std::unordered_map<std::string, Parent> corpus_;  ///< by input
};

}  // namespace leakloop::fuzz
