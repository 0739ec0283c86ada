#pragma once

// From a step that is flagged to its causes, each reported once.

#include "steps/generator.h"
#include "steps/symptom.h"

namespace leakloop::steps {

/// A cause, with a shrunk repro that a fresh process has confirmed.
struct Finding {
  std::string signature;
  Verdict verdict = Verdict::Leak;
  int statements = 0;
  std::string repro;        ///< with its header; it is empty for a cause that was muted
  bool is_of_base = false;  ///< whether it belongs to the target that this one extends
};

/// The header of a repro, and then the script.
std::string with_header(Runner& runner, const std::string& signature, const std::string& script);

/// Shrinks a step that has the symptom, signs it and confirms it. There is no finding if a fresh process does
/// not show the symptom.
std::optional<Finding> make_finding(Runner& runner, const Step& step, const Symptom& symptom);

class Triage {
 public:
  struct Listener {
    std::function<void(const Finding&)> finding;
    /// Hears of forms that together meet a known cause.
    std::function<void(const FormSet&)> known;
    /// Called before each run, because shrinking can take a while.
    std::function<void()> running;
  };

  /// Muted signatures are known from the start, so they are not shrunk.
  Triage(Runner& runner, const std::vector<std::string>& muted, Listener listener);

  /// Finds every cause of a step: once one is known, it is taken out, and the rest of the step is run again.
  void examine(Step step, Outcome outcome);

 private:
  struct Known {
    Symptom symptom;
    FormSet forms;
    std::string unannounced;  ///< a muted signature that has not been met yet
  };

  /// Two shrunk steps have one cause if any of their identities are equal. Forms that are basic take no part.
  using Identity = std::tuple<Symptom, const Form*, FormSet, bool>;

  bool is_worth_shrinking(const Symptom& symptom, const Form* cure);
  bool take_out_known_leak(Step& step, Outcome& outcome, const Symptom& symptom);
  bool has_known_cure(const Step& step, const Outcome& outcome, const Symptom& symptom);
  std::optional<FormSet> learn(const Step& step, const Symptom& symptom);
  Outcome screen(const Step& step);

  Runner& runner_;
  const TargetFile& target_;
  Listener listener_;
  std::vector<Known> known_;
  std::set<Identity> identities_;
  /// How often each known crash and assertion has been met; and each known cure, with the symptom that it
  /// cures.
  std::map<std::pair<Symptom, const Form*>, int> meetings_;
  std::map<FormSet, int> unconfirmed_;
};

}  // namespace leakloop::steps
