#pragma once

// Runs a suspect in fresh processes, to confirm or acquit it and to gather the evidence.

#include <functional>

#include "steps/evidence/leaks.h"
#include "steps/symptom.h"

namespace leakloop::steps {

struct Diagnosis {
  enum class Result : std::uint8_t {
    Confirmed,
    Acquitted,
    Filling,  ///< All that grows is a cache with a bound.
    Failed,   ///< The script has raised, or its process has died.
  };

  Result result = Result::Failed;
  Symptom symptom;
  LeakKind kind = LeakKind::Unbounded;
  std::vector<evidence::Leak>
      leaks;  ///< A fault has at most one, with its stack. There are none if the heap could not be read.
  std::string remark;  ///< what has failed, what is filling, or what has ended a leak
  Outcome outcome;     ///< the one that has decided
};

/// How long a script is measured. A costly step gets fewer calls.
enum class Length : std::uint8_t {
  Brief,   ///< 16 runs and no search for holders, which give evidence only of a cycle
  Medium,  ///< up to 512 calls, which show a leak on one call in many
  Long,    ///< up to 65,536 calls, which fill a cache
};

/// The script with as many calls in each run as that length allows. `known` has what a call costs.
Runner::Script lengthened(const TargetFile& target, Runner::Script script, Length length,
                          const Outcome& known);

/// Gathers the evidence of a fault that this outcome of the script shows.
Diagnosis describe_fault(Runner& runner, Runner::Script script, const Symptom& fault, Outcome outcome);

/// Says whether the causes that a brief look has seen are known to be leaks, and so need no longer one.
using IsKnown = std::function<bool(const Diagnosis&)>;

/// The script's `calls` are the fewest with which each run has shown the symptom.
Diagnosis diagnose(Runner& runner, const Runner::Script& script, const Symptom& symptom,
                   Length longest = Length::Long, const IsKnown& is_known = {});

}  // namespace leakloop::steps
