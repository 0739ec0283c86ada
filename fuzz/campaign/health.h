#pragma once

#include "fuzz/protocol/events.h"

namespace leakloop::fuzz {

/// A target must not pass by being broken. This throws if none of its file's own forms ever runs, or if
/// leakloop fails to measure most loops. Before the campaign has ended, it waits until there is no doubt.
void require_working_target(const Progress& progress, bool has_ended);

}  // namespace leakloop::fuzz
