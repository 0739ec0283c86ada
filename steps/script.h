#pragma once

// `check`, `replay` and `shrink` for a script whose last loop is a closed step. These run the script as it
// is.

#include "steps/confirmation.h"

namespace leakloop::steps {

/// The report's former signatures are the one in the script's header, and those of `mutes` that fit it.
Report check_script(Runner& runner, const std::string& text, const std::filesystem::path& path,
                    const Mutes& mutes = {});

/// Gives the evidence, and the signatures that follow from it, to the report of a loop that leaks on this
/// framework. The report stays as it is if the loop cannot run as a script.
void add_evidence(Runner& runner, const std::string& text, Report& report);

/// The smallest form of a script whose report has a leak or a fault.
Finding shrink_script(Runner& runner, const std::string& text, const std::filesystem::path& path,
                      const Report& report);

}  // namespace leakloop::steps
