#pragma once

// Says whether a bug belongs to a target file, or to the target that the file extends.

#include "steps/confirmation.h"

namespace leakloop::steps {

/// A bug is the file's own if its evidence names the file's code, or if it goes away when a plain op takes
/// the place of the file's forms and is no known bug of the base.
class Blame {
 public:
  Blame(const TargetFile& target, const Suspect& suspect);

  bool has_own_form() const { return has_own_form_; }
  /// Whether the symptom shows without any of the file's own forms.
  bool needs_no_own_form() const { return needs_no_own_form_; }

  /// Takes the base's causes out of the diagnosis, which is acquitted if it has no others.
  std::vector<Finding> take_findings_of_base(Diagnosis& diagnosis) const;

 private:
  /// The diagnosis has one leak, or no evidence.
  bool is_of_base(const Diagnosis& diagnosis, const std::string& signature) const;

  const TargetFile& target_;
  const Step& step_;
  bool has_own_form_;
  bool needs_no_own_form_;
};

}  // namespace leakloop::steps
