#pragma once

#include "properties/check/check.h"

namespace leakloop::fuzz {

/// Markdown for PyTorch's bug tracker. Its script needs no leakloop, and is run with `python` for the
/// figures.
std::string issue_text(const loop::Loop& loop, const Report& report, const Release& release,
                       const std::string& python);

}  // namespace leakloop::fuzz
