#pragma once

#include "steps/step.h"

namespace leakloop::steps {

/// The step that a script or an input spells in the target's forms. Its set-up and its comments are ignored:
/// whoever runs the result prints it anew. Throws loop::Refusal, with the line, for anything that no form
/// has.
Step read_step(const TargetFile& target, std::string_view text);

}  // namespace leakloop::steps
