#pragma once

// The body of a libFuzzer worker. libFuzzer chooses an input of its corpus, asks for the next input, and runs
// that.

#include <unordered_map>

#include "fuzz/search/coverage.h"
#include "fuzz/search/language.h"
#include "fuzz/search/replay_queue.h"

namespace leakloop::fuzz {

class GuidedSearch {
 public:
  GuidedSearch(const Hunt& hunt, Coverage of_loops, Coverage of_steps);

  /// A stored input, or a mutant of `parent`; or text that is no input, to make libFuzzer choose again. At
  /// the hunt's limit, this ends the process.
  std::string next_input(std::string_view parent, std::size_t max_size, std::uint64_t seed);
  /// Empty text, unless it is the turn of crossover.
  std::string cross_over(std::string_view parent, std::string_view donor, std::size_t max_size,
                         std::uint64_t seed);
  /// Checks an input, and returns whether libFuzzer may keep it.
  bool test(std::string_view text);

 private:
  /// A language, and the search's state in it.
  struct Lane {
    Coverage coverage;
    std::unique_ptr<Language> language;  ///< It is null if the hunt has no such inputs.
    std::int64_t checked = 0;
    std::int64_t work = 0, replay_work = 0;
    std::unordered_map<std::size_t, std::int64_t> work_of_costly;  ///< by the hash of a corpus input
    bool has_corpus = false;

    bool is_opening() const { return checked < language->tuning().opening; }
  };
  /// An input that adds coverage, on its way into the corpus.
  struct Candidate {
    Lane* lane;
    std::string input;
    Trial trial;
    Coverage::Gain gain;
    int failed_trims = 0;
    bool is_final = false;
  };

  Lane& lane_of(std::string_view input) { return input.starts_with(kStepLine) ? steps_ : loops_; }
  Lane& lane_in_turn() { return hunter_.is_turn_of_steps() ? steps_ : loops_; }
  bool is_turn_of_stored_input();
  std::string input_for(const StoredLoop& stored);
  std::string next_trim(std::uint64_t seed);
  bool check(Lane& lane, std::string_view input, bool is_stored);
  void keep(Candidate candidate);

  Hunter hunter_;
  Lane loops_, steps_;
  ReplayQueue stored_;
  /// Note [Trimming]
  /// Most mutations add to an input, so a corpus of mutants of mutants grows slow, and most of what could be
  /// mutated has nothing to do with why an input was kept. So libFuzzer is not shown a mutant's new coverage
  /// at once. The next few inputs are smaller forms of it, and the smallest that adds as much is kept.
  std::optional<Candidate> trimming_;
  bool is_replaying_ = false;
};

}  // namespace leakloop::fuzz
