#pragma once

#include <deque>
#include <unordered_set>

#include "properties/corpus/stored_loop.h"
#include "properties/generate/random.h"
#include "properties/plumbing/stopwatch.h"

namespace leakloop::fuzz {

/// libFuzzer would cut a longer input short.
constexpr std::size_t kMaxInputBytes = 1500;
constexpr std::size_t kMaxStepBytes = 6000;

/// The loops of a corpus folder that a worker has yet to replay. libFuzzer would load them all before it
/// began, so it never sees the folder: the worker hands it one now and then, in place of a mutant. Any number
/// of campaigns can share a folder, because this looks again for new files every few seconds.
class ReplayQueue {
 public:
  /// The folder may be empty text, for none. Files that people have named come first, and the rest in an
  /// order that the seed decides, so that short campaigns with different seeds get through different parts of
  /// a large corpus.
  ReplayQueue(std::string folder, std::uint64_t seed);

  /// How many loops the folder had at first.
  std::int64_t initial_size() const { return initial_size_; }
  /// Gives the input for a stored loop or step, or throws Refusal if the campaign cannot run that.
  using Reader = std::function<std::string(const StoredLoop&)>;
  /// The next input. There is none if a few files in a row were damaged or too long.
  std::optional<std::string> take(const Reader& read, const Complaint& complain);
  /// Notes a loop that this worker has added to the corpus, so that it does not come back.
  void exclude(std::string_view loop_text) { seen_.insert(corpus_file_name(loop_text)); }

 private:
  void look_for_files();

  std::string folder_;
  generate::Random random_;
  std::deque<std::filesystem::path> waiting_;
  std::unordered_set<std::string> seen_;  ///< paths, relative to the folder
  std::int64_t initial_size_ = 0;
  Stopwatch stopwatch_;
  double next_look_ = 0;
};

}  // namespace leakloop::fuzz
