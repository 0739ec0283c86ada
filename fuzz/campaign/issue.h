#pragma once

#include "properties/check/check.h"
#include "steps/runner.h"

namespace leakloop::fuzz {

/// Markdown for PyTorch's bug tracker. Its script needs no leakloop, and is run with `python` for the
/// figures.
std::string issue_text(const loop::Loop& loop, const Report& report, const Release& release,
                       const std::string& python);
/// The same for the repro of a closed step, and the tracker of its framework.
std::string issue_text(const std::string& repro, const Report& report, steps::Runner& runner,
                       const std::string& python);

}  // namespace leakloop::fuzz
