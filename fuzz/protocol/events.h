#pragma once

// What a worker tells the driver. Each message is one line of JSON on the worker's socket.

#include <map>

#include "properties/corpus/finding.h"
#include "properties/generate/forms.h"

namespace leakloop::fuzz {

/// What has become of one form of a target file. A statement that was not reached counts as dropped.
struct StepForm {
  std::string name;
  generate::FormCounts counts;
  std::string error;  ///< the first that it raised, or why it is skipped
  bool is_own = false;
  bool is_tensor = false;
  bool is_skipped = false;
  bool must_run = false;  ///< whether a campaign in which it never runs has not done its job
  /// For each way in which its operands were varied, such as "dtype=torch.float16", how many of those calls
  /// have returned and how many have raised.
  std::map<std::string, std::array<std::int64_t, 2>> variations;

  bool has_run() const { return counts.emitted > counts.dropped + counts.raised; }
};

/// The counts of a worker, or the sums of a campaign's.
struct Progress {
  std::int64_t loops = 0;
  std::int64_t raised = 0;                     ///< of those loops
  std::int64_t replayed = 0;                   ///< of those loops; the others are new
  std::vector<generate::FormCounts> forms;     ///< by their numbers
  std::vector<generate::FormCounts> mutators;  ///< by their numbers

  std::int64_t steps = 0;         ///< of those loops, the closed steps
  std::int64_t unmeasured = 0;    ///< of those loops, the ones that leakloop failed to measure
  std::string measuring_failure;  ///< the first
  std::int64_t native_features =
      0;                      ///< the edges and outcomes of comparisons that SanitizerCoverage has shown
  bool is_sanitized = false;  ///< whether the closed steps run code that was built with ASan
  std::vector<StepForm> step_forms;  ///< These are many, so most messages leave them out.

  /// In a hunt for waste: the steps' backward passes, their saved tensors, and those that could not be
  /// judged.
  std::int64_t passes = 0, saved_tensors = 0, unjudged_tensors = 0;

  void add(const Progress& other);
};

/// A loop that has joined the fuzzer's corpus.
struct KeptLoop {
  std::string loop;
  Verdict expected = Verdict::Steady;
  bool is_stored = false;   ///< whether it came from the corpus folder
  bool adds_edges = false;  ///< whether it ran new code, rather than only a new ownership situation
};

/// All that has happened since the last message.
struct Message {
  Progress progress;  ///< since the worker began
  std::vector<Finding> found;
  std::optional<Finding> suspect;  ///< what it is shrinking or confirming now
  std::vector<KeptLoop> kept;
  std::vector<std::string> skipped;  ///< "file:line:column: cause" for each damaged file of the corpus
  std::int64_t stored = 0;           ///< how many loops the corpus folder had when the worker began
  bool is_last = false;              ///< whether the worker has reached its limit
  std::string release;               ///< the framework and its version, once that is known
  std::string error;                 ///< why the worker cannot go on

  std::string encode() const;
  static Message decode(std::string_view line);
};

/// The line in which the driver sends a loop to be checked again.
std::string encode_loop(const std::string& loop);
std::string decode_loop(std::string_view line);

}  // namespace leakloop::fuzz
