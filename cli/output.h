#pragma once

#include "cli/commands.h"
#include "properties/report/test_run.h"

namespace leakloop::cli {

/// Only on a terminal, and not against NO_COLOR.
bool wants_colour();

/// To standard error, as one printable line or more.
void complain(const std::string& message);

/// Throws if a file that the options name could not be written, so that no campaign is run in vain.
void require_writable_reports(const Options& options);
void write_ci_reports(const Options& options, const TestRun& run);

Mutes read_mutes(const Options& options);

}  // namespace leakloop::cli
