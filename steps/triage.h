#pragma once

// Decides which of a campaign's steps are worth shrinking and confirming.

#include "steps/confirmation.h"
#include "steps/generator.h"

namespace leakloop::steps {

class Triage {
 public:
  struct Listener {
    /// Hears of a step before any work is done on it.
    std::function<void(const Finding&)> suspected;
    /// Hears what has become of that step. It was acquitted, or had a known cause, if there are no findings.
    std::function<void(const std::vector<Finding>&)> concluded;
    /// Hears of forms that together have met a known cause.
    std::function<void(const FormSet&)> known;
  };

  Triage(Runner& runner, const Mutes& mutes, Listener listener);

  /// Finds every cause of a step: once one is known, it is taken out, and the rest of the step is run again.
  void examine(Step step, Outcome outcome);
  /// See Note [Audits].
  void allow_audits();

 private:
  /// Counts meetings, and says at ever longer intervals that it is time for another look.
  struct Schedule {
    int meetings = 0, next = 2;
    bool is_due(double growth);
  };
  /// The forms and the variations of operands that were all that was left of a step with this symptom. Only
  /// this campaign's own shrinking gives one: a mute list says nothing of forms.
  struct Known {
    Symptom symptom;
    FormSet forms;
    Trigger trigger;
    bool is_harmless = false;  ///< whether a fresh process has acquitted that step
    Schedule relearning;
  };

  Known* find_known(const Step& step, const Symptom& symptom);
  std::optional<Known> learn(Suspect suspect);
  bool conclude(const Suspect& suspect);
  void audit(const Step& step, const Outcome& screened);
  void look_longer(const Step& step, const Outcome& screened);

  Runner& runner_;
  const TargetFile& target_;
  const Mutes& mutes_;
  Listener listener_;
  std::deque<Known> known_;
  /// For each shrunk step that a fresh process has run, whether it has confirmed that symptom.
  std::map<std::pair<Symptom, std::string>, bool> concluded_;
  std::set<std::pair<Symptom, std::vector<int>>> confirmed_outlines_;
  std::set<std::string> reported_;
  std::map<Symptom, Schedule> faults_;  ///< crashes and assertions, which their text identifies
  std::set<std::pair<Symptom, FormSet>> places_of_faults_;
  std::vector<Schedule> audits_;                      ///< by form
  std::map<int, std::pair<Step, Outcome>> examples_;  ///< by form, the steps that wait for their audit
  bool may_audit_ = false;
  std::int64_t audit_credit_ = 0;
};

}  // namespace leakloop::steps
