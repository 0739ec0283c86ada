#pragma once

// From a shrunk step to its findings: whether it is real, what its causes are, and whose fault they are.

#include "steps/shrink.h"
#include "steps/signature.h"

namespace leakloop::steps {

struct Suspect {
  Step step;
  Symptom symptom;
  Test holds;     ///< whether another step has the symptom too
  int calls = 1;  ///< how many calls it takes to show
};

/// A test for shrinking that screens each candidate. It gives up after a while, or when the runner's time is
/// up.
Test pinned_to(Runner& runner, const Symptom& symptom);

/// How the operands of a step differ from their examples.
std::vector<std::string> differences_in(const TargetFile& target, const Step& step);

/// The header of a repro, but for its signature and its evidence.
Header header_for(Runner& runner);

/// A finding that holds the step as it is, for as long as there is no better one.
Finding unconfirmed(Runner& runner, const Suspect& suspect, const std::string& reason);

/// There are no findings if a fresh process acquits the step.
/// `reported` has the signatures that the campaign has already confirmed.
std::vector<Finding> confirm(Runner& runner, const Suspect& suspect, const Mutes& mutes,
                             const std::set<std::string>& reported = {});

}  // namespace leakloop::steps
