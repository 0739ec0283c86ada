#pragma once

#include "properties/fixes/carried.h"
#include "properties/fixes/patch.h"

namespace leakloop {

struct Proposal {
  std::string change;  ///< in words
  Edits edits;
  /// Whether it throws away what the loop has collected. It is tried last, together with the best of the
  /// others.
  bool discards_results = false;
};

/// The changes that may stop a loop's growth, or an error that comes from carried state; the most usual
/// first. The program must have its text.
std::vector<Proposal> propose_fixes(const loop::Program& program, const Report& report,
                                    const std::vector<Carried>& carried);

}  // namespace leakloop
