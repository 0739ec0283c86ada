#pragma once

// Closed steps, which are judged by what survives them.

#include <unordered_map>

#include "fuzz/search/language.h"
#include "steps/waste.h"

namespace leakloop::fuzz {

class StepLanguage final : public Language {
 public:
  /// Waits for the framework. Throws if the target cannot run.
  explicit StepLanguage(Hunter& hunter);

  Tuning tuning() const override;
  std::string mutate(std::string_view parent, std::size_t max_size, std::uint64_t seed) override;
  std::string cross_over(std::string_view parent, std::string_view donor, std::size_t max_size,
                         std::uint64_t seed) override;
  std::string trim(const std::string& input, int failures, std::uint64_t seed) override;
  std::string input_for(const StoredLoop& stored) const override;
  Trial check(std::string_view text) override;
  void note_gain(bool /*has_gained*/, bool /*is_trim*/) override {}
  void keep(const std::string& input, std::vector<int> sites) override;

  /// Runs a step, counts it, and reports each new cause that it has.
  steps::Outcome examine(const steps::Step& step, bool with_features = false);

  const steps::TargetFile& target() const { return target_; }
  steps::Generator& generator() { return generator_; }

 private:
  steps::Triage::Listener listener();
  std::string hand_over(steps::Step step);
  steps::Step step_of(std::string_view input) const;
  void note_known_cause(const steps::FormSet& forms);
  void count(const steps::Outcome& outcome);

  Hunter& hunter_;
  const steps::TargetFile& target_;
  steps::Generator generator_;
  int opening_;
  steps::Triage triage_;
  steps::WasteTriage waste_triage_;
  /// The input that libFuzzer is about to pass back, and those of the corpus, so that none is read again.
  std::pair<std::string, steps::Step> pending_;
  std::unordered_map<std::string, steps::Step> corpus_;
  std::unordered_map<std::string, std::vector<steps::Comparison>>
      comparisons_;  ///< that each of those has made
  /// The features of native code that any step has reached, and those of the comparisons that have had
  /// attempts.
  std::set<std::uint32_t> native_features_, solved_;
  /// Attempts at the comparisons that steps have just reached. The last comes first, so the search goes
  /// deeper.
  std::vector<steps::Step> solutions_;
};

}  // namespace leakloop::fuzz
