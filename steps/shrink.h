#pragma once

#include "steps/step.h"

namespace leakloop::steps {

/// Says whether a candidate still has the symptom that is pinned.
using Test = std::function<bool(const Step&)>;

/// Drops statements and the region until none can go.
Step drop_statements(const TargetFile& target, Step step, const Test& holds);
/// Drops statements, and prefers basic forms, first alternatives, first variables and the examples of
/// operands, until nothing helps. The result is still a closed step.
Step shrink(const TargetFile& target, Step step, const Test& holds);
/// Takes away each `try` that the finding does not need, for a repro.
Step without_needless_guards(Step step, const Test& holds);

/// For a script that is not written in a target's forms: drops lines, with their blocks, until none can go.
std::string shrink_lines(const std::string& script, const std::function<bool(const std::string&)>& holds);

}  // namespace leakloop::steps
