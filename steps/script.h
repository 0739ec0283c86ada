#pragma once

// `check`, `replay` and `shrink` for a script whose last loop is a closed step. These run the script as it
// is.

#include "steps/triage.h"

namespace leakloop::steps {

/// The verdict is `steady` only if a run leaves nothing behind, and memory does not rise over the runs
/// either.
Report check_script(Runner& runner, const std::string& text, const std::filesystem::path& path);

/// The smallest form of a script whose report has a leak or a fault.
Finding shrink_script(Runner& runner, const std::string& text, const std::filesystem::path& path,
                      const Report& report);

}  // namespace leakloop::steps
