#pragma once

// The programs that a campaign starts. They stand beside `leakloop`.

#include "fuzz/protocol/hunt.h"
#include "properties/plumbing/process.h"

namespace leakloop::fuzz {

/// Optimised, and with edge counters in the engine alone.
constexpr const char* kFastFuzzer = "leakloop-fast-fuzzer";
/// The same search under ASan and UBSan.
constexpr const char* kSanitizedFuzzer = "leakloop-fuzzer";

/// The command that runs one of those two on a hunt, in `folder`.
Process::Command fuzzer_command(const char* fuzzer, const Hunt& hunt, const std::filesystem::path& folder);
/// The same for a worker of `prop`.
Process::Command rapidcheck_command(const Hunt& hunt, const std::filesystem::path& folder);

}  // namespace leakloop::fuzz
