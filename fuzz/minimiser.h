#pragma once

#include "fuzz/hunt.h"
#include "properties/targets/process.h"

namespace leakloop::fuzz {

/// The command that runs `leakloop-fuzzer` on this hunt, in `folder`.
Process::Command fuzzer_command(const Hunt& hunt, const std::filesystem::path& folder);

/// Runs libFuzzer's minimiser, which gives up after `runs` mutants in a row that lose the finding. It accepts
/// any failure, so `hunt` should pin a signature. Returns the smallest text that it reached.
std::string minimise(const std::string& text, const Hunt& hunt, int runs);

}  // namespace leakloop::fuzz
