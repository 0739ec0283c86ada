#pragma once

// `check`, `replay` and `shrink` for a script whose last loop is a closed step. These run the script as it
// is.

#include "steps/confirmation.h"

namespace leakloop::steps {

Runner::Script script_of(const std::string& text, const std::filesystem::path& path);
/// There is none if the text is not written in the target's forms.
std::optional<Step> step_in(Runner& runner, const std::string& text);
/// Its statements, but for imports and the heads of blocks.
int count_simple_lines(const std::string& script);
/// Gives the verdict of an outcome that shows no bug. A report that has a message stays undecided.
void describe_run_without_bug(const Outcome& outcome, Report& report);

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
