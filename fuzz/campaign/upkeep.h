#pragma once

// Keeping a corpus small. libFuzzer's merge decides which loops cover something that the others do not.
// Closed steps are compared on the runner's target; without one, or if they are another target's, all are
// kept.

#include "properties/corpus/stored_loop.h"
#include "steps/runner.h"

namespace leakloop::fuzz {

struct Upkeep {
  int considered = 0;
  int changed = 0;  ///< added by a merge, or removed by pruning
};

/// Adds to `destination` the loops of `sources` that cover something new, and all their regressions.
Upkeep merge_corpora(const std::filesystem::path& destination, const std::vector<std::string>& sources,
                     steps::Runner* runner, const Complaint& complain);

/// Removes the loops that campaigns added and that the rest make redundant.
Upkeep prune_corpus(const std::filesystem::path& folder, steps::Runner* runner, const Complaint& complain);

std::vector<StoredLoop> read_corpus(const std::vector<std::string>& paths, const Complaint& complain);

}  // namespace leakloop::fuzz
