#pragma once

// Loops of the loop language, which the model judges.

#include "fuzz/mutations/mutator.h"
#include "fuzz/search/language.h"
#include "properties/check/check.h"

namespace leakloop::fuzz {

class LoopLanguage final : public Language {
 public:
  /// Findings get libFuzzer's minimiser only if the search is libFuzzer's.
  LoopLanguage(Hunter& hunter, bool is_guided);

  Tuning tuning() const override;
  std::string mutate(std::string_view parent, std::size_t max_size, std::uint64_t seed) override;
  std::string cross_over(std::string_view parent, std::string_view donor, std::size_t max_size,
                         std::uint64_t seed) override;
  std::string trim(const std::string& input, int failures, std::uint64_t seed) override;
  std::string input_for(const StoredLoop& stored) const override { return stored.input; }
  Trial check(std::string_view text) override;
  void note_gain(bool has_gained, bool is_trim) override;
  void keep(const std::string& input, std::vector<int> sites) override;
  void conclude() override;

  /// Checks a loop and counts it. If `features` is set, the target's ownership features go there.
  Report examine(const loop::Program& program, model::Prediction prediction,
                 std::vector<OwnershipFeature>* features = nullptr);
  /// The same without counting, for a smaller form of a loop that had this signature.
  Report re_examine(const loop::Program& program, const std::string& signature);
  /// Whether the report has a cause that no earlier one had.
  bool has_new_cause(const Report& report) const;
  /// Leaves each new cause of the loop for `conclude`.
  void note_causes(const Report& report, const std::string& loop);
  void count_forms(const generate::FormUses& uses, bool was_kept = false);

 private:
  struct Checked {
    generate::FormUses uses;
    std::vector<int> mutators;
    std::int64_t work = 0;
    bool has_raised = false;
  };
  struct Sighted {
    Report report;
    std::string signature, loop;
  };

  std::string hand_over(std::optional<Input> input);
  bool is_opening();
  Report examine_and_confirm(const loop::Program& program, model::Prediction prediction);
  bool samples_failures(const Report& report);
  std::vector<Finding> triage(Sighted sighted);

  Hunter& hunter_;
  const Hunt& hunt_;
  bool is_guided_;
  std::unique_ptr<Target> target_;
  /// Runs each loop for its ownership features, where the target's own heap cannot be seen.
  std::unique_ptr<Target> coverage_proxy_;
  Mutator mutator_;
  /// The mutant that libFuzzer is about to pass back, so that it is neither parsed nor run on the model
  /// again.
  std::optional<Input> pending_;
  std::optional<Checked> last_;
  std::set<std::string, std::less<>> causes_;
  std::vector<Sighted> unconcluded_;
  std::int64_t credit_ = 0;          ///< work that failing allocations may spend
  std::array<int, 32> failed_in_{};  ///< how many loops had allocations failed, for each situation
};

}  // namespace leakloop::fuzz
