#pragma once

#include "fuzz/campaign/minimiser.h"
#include "properties/corpus/finding.h"

namespace leakloop::fuzz {

struct ShrinkOptions {
  Effort minimiser;  ///< by default, none
  bool passes = true;
  std::function<void()> on_check;  ///< as in CheckOptions
};

/// The finding of a loop as it is, which has the signature pinned in `hunt`.
Finding unshrunk_finding(const std::string& text, const Report& report, const Hunt& hunt,
                         const Target& target);

/// Shrinks a loop that has the signature pinned in `hunt`: with libFuzzer's minimiser, then with our passes.
/// `target` is the hunt's. A leak of a framework gets its evidence, and so its signatures, from `runner`.
std::vector<Finding> shrunk_findings(const std::string& text, Hunt hunt, Target& target,
                                     const ShrinkOptions& options, steps::Runner* runner);

}  // namespace leakloop::fuzz
