#pragma once

// One kind of input: loops of the loop language, or closed steps. Each has its own trees, generator, mutator
// and shrinking. The searches know only this interface.

#include "fuzz/search/hunter.h"
#include "properties/corpus/stored_loop.h"
#include "properties/trace/plan.h"

namespace leakloop::fuzz {

/// What checking an input has shown a guided search.
struct Trial {
  KeptLoop stored;  ///< the input as the corpus would have it
  std::vector<OwnershipFeature> features;
  std::int64_t work = 0;  ///< It is no measure of time, so that a seed decides the campaign.
  bool may_be_kept = false;
  bool is_worth_trimming = false;
};

class Language {
 public:
  struct Tuning {
    int opening;              ///< A campaign begins with this many independent inputs.
    int independent_share;    ///< Later, one input in this many still is one: a bug may lie where no feature
                              ///< leads.
    std::int64_t usual_work;  ///< A corpus input that takes more work is mutated less often, in proportion.
  };

  virtual ~Language() = default;
  virtual Tuning tuning() const = 0;

  // Each of these gives the text of an input, or an empty one if it has none.
  /// An empty parent gives an independent input.
  virtual std::string mutate(std::string_view parent, std::size_t max_size, std::uint64_t seed) = 0;
  virtual std::string cross_over(std::string_view parent, std::string_view donor, std::size_t max_size,
                                 std::uint64_t seed) = 0;
  /// A smaller form of the input, of which that many others have been tried in vain.
  virtual std::string trim(const std::string& input, int failures, std::uint64_t seed) = 0;
  /// The input for a file of the corpus. Throws Refusal if this language lacks something of it.
  virtual std::string input_for(const StoredLoop& stored) const = 0;

  /// Checks an input and counts it. Throws Refusal for a text that is no input.
  virtual Trial check(std::string_view input) = 0;
  /// Takes note of whether the input that was checked last has added coverage.
  virtual void note_gain(bool has_gained, bool is_trim) = 0;
  /// Takes note that an input has joined the corpus, for the features of these sites.
  virtual void keep(const std::string& input, std::vector<int> sites) = 0;
  /// Shrinks, confirms and reports what `check` has found and left for later.
  virtual void conclude() {}
};

}  // namespace leakloop::fuzz
