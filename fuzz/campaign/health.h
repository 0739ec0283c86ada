#pragma once

#include "fuzz/protocol/events.h"

namespace leakloop::fuzz {

enum class Stage : std::uint8_t { Running, Interrupted, Ended };

/// A target must not pass by being broken. This throws if a form of its own file never runs, or if leakloop
/// fails to measure most loops. Until the campaign has run to its end, it throws only where there is no
/// doubt.
void require_working_target(const Progress& progress, Stage stage);

}  // namespace leakloop::fuzz
