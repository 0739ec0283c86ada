#pragma once

// From suspected waste in a closed step or a script to proved findings. docs/waste.md has the rules.

#include "steps/triage.h"

namespace leakloop::steps {

/// Shrinks and proves each cause of waste that a campaign's screening suspects.
class WasteTriage {
 public:
  WasteTriage(Runner& runner, const Mutes& mutes, Triage::Listener listener)
      : runner_(runner), mutes_(mutes), listener_(std::move(listener)) {}

  void examine(const Step& step, const Outcome& outcome);

 private:
  std::optional<Finding> judge(const Step& step, const Waste& suspect);
  const Outcome& proof_of(const std::string& script);

  Runner& runner_;
  const Mutes& mutes_;
  Triage::Listener listener_;
  std::set<std::string> concluded_;  ///< the signatures that have a finding
  /// How often each signature has been suspected, with those inputs wanted and in a step of those own forms.
  std::map<std::tuple<std::string, std::vector<bool>, FormSet>, unsigned> hit_counts_;
  std::pair<std::string, Outcome> last_proof_;  ///< One step often has several causes.
};

/// The report has the signature of the script's header first, if that shows.
Report check_waste(Runner& runner, const std::string& text, const std::filesystem::path& path);

/// The smallest form of a script whose report has waste.
Finding shrink_waste(Runner& runner, const std::string& text, const std::filesystem::path& path,
                     const Report& report);

}  // namespace leakloop::steps
