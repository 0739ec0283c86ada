#pragma once

// The body of a libFuzzer worker. libFuzzer chooses a loop of its corpus, asks for the next input, and runs
// that.

#include "fuzz/mutations/mutator.h"
#include "fuzz/search/guided_steps.h"
#include "fuzz/search/replay_queue.h"

namespace leakloop::fuzz {

class GuidedSearch {
 public:
  GuidedSearch(const Hunt& hunt, Coverage of_loops, Coverage of_steps);

  /// A stored loop, or a mutant of `parent`; or text that is no loop, to make libFuzzer choose again. At the
  /// hunt's limit, this ends the process.
  std::string next_input(std::string_view parent, std::size_t max_size, std::uint64_t seed);
  /// Empty text, unless it is the turn of crossover.
  std::string cross_over(std::string_view parent, std::string_view donor, std::size_t max_size,
                         std::uint64_t seed);
  /// Checks an input, and returns whether libFuzzer may keep it.
  bool test(std::string_view text);

 private:
  /// A loop that adds coverage, on its way into the corpus.
  struct Candidate {
    KeptLoop loop;
    Coverage::Gain gain;
    std::int64_t work = 0;
    int trims_left = 0;
  };

  std::string trim(std::uint64_t seed);
  void keep(Candidate candidate);
  bool is_opening();
  bool is_turn_of_steps();
  std::string input_for(const StoredLoop& stored) const;
  bool is_turn_of_stored_loop();
  std::string hand_over(std::optional<Input> input);
  bool check_input(Input& input, bool is_stored);
  void report_finding(const Report& report, const std::string& text);

  Hunter hunter_;
  Coverage coverage_;
  Mutator mutator_;
  std::optional<GuidedSteps> steps_;
  ReplayQueue stored_;
  /// The mutant that libFuzzer is about to pass back, so that it is neither parsed nor run on the model
  /// again.
  std::optional<Input> pending_;
  /// Note [Trimming]
  /// Most mutations add to a loop, so a corpus of mutants of mutants grows slow, and most of what could be
  /// mutated has nothing to do with why a loop was kept. So libFuzzer is not shown a mutant's new coverage at
  /// once. The next few inputs are smaller forms of it, and the smallest that adds as much is kept.
  std::optional<Candidate> trimming_;
  bool is_replaying_ = false;
  std::int64_t work_ = 0;
  std::int64_t replay_work_ = 0;
  std::unordered_map<std::size_t, std::int64_t> work_of_costly_;  ///< by the hash of a corpus loop's text
  std::vector<OwnershipFeature> features_;
};

}  // namespace leakloop::fuzz
