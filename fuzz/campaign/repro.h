#pragma once

#include "fuzz/campaign/minimiser.h"
#include "properties/trace/verdict.h"

namespace leakloop::fuzz {

/// A shrunk finding.
struct Repro {
  Verdict verdict = Verdict::Leak;
  int statements = 0;
  std::string text;  ///< with its header
};

struct ShrinkOptions {
  Effort minimiser;  ///< by default, none
  bool passes = true;
};

/// The loop as it is, with its header.
Repro unshrunk_repro(const std::string& text, const Hunt& hunt, const Target& target);

/// Shrinks a loop that has the signature pinned in `hunt`: with libFuzzer's minimiser, then with our passes.
/// `target` is the hunt's.
Repro make_repro(const std::string& text, Hunt hunt, Target& target, const ShrinkOptions& options);

}  // namespace leakloop::fuzz
