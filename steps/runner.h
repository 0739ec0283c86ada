#pragma once

// Runs closed steps and scripts in the framework's process, and says what they left behind.

#include <memory>

#include "properties/plumbing/stopwatch.h"
#include "properties/targets/target.h"
#include "properties/trace/waste.h"
#include "steps/evidence/graph.h"
#include "steps/evidence/symbols.h"
#include "steps/operands/search.h"
#include "steps/step.h"

namespace leakloop {
class PythonWorker;
}

namespace leakloop::steps {

/// What one run has left behind. A run is one or more calls of the step. But for the garbage, the figures are
/// from after a collection. The blocks that count are those that the runs themselves have made.
struct Remainder {
  std::int64_t blocks = 0;  ///< how many more are alive than before the run
  std::int64_t heap_bytes = 0;
  std::int64_t peak_bytes = 0;   ///< the most that were alive at once
  std::int64_t allocations = 0;  ///< that the run made, whether it freed them or not
  std::int64_t descriptors = 0;
  std::int64_t overruns = 0;  ///< blocks that were found written past their end
  std::int64_t tensor_bytes = 0;
  std::int64_t garbage_bytes = 0;    ///< of the tensors that the collection freed
  std::int64_t garbage_objects = 0;  ///< It is zero for a framework of which only tensors count.
  std::int64_t caught = 0;           ///< exceptions that the step has caught
  /// The most runs in a row, up to this one, in which the reference count of one older object has risen.
  std::int64_t rises_of_a_count = 0;
  int calls = 1;

  std::int64_t survivors = 0;  ///< its blocks that were still alive at the end of the loop
  std::int64_t left = 0;       ///< and at the end of the script, which has ended any region around the loop
};

/// What became of one statement, over all runs.
struct StatementResult {
  static constexpr int kRan = 1, kRaised = 2;

  int form = 0;
  Variations operands;
  int flags = 0;  ///< It has neither flag if it was never reached, or lacked a variable.
  std::string error;
};

struct Outcome {
  bool is_not_python = false;  ///< whether the error is one of syntax
  bool has_loop = false;       ///< whether the loop was reached
  bool is_fresh = false;       ///< whether it had a process of its own
  bool is_conclusive = false;  ///< whether such a process has made all its runs
  bool has_growing_operand =
      false;                    ///< whether each call has larger tensors, so that rising bytes say nothing
  std::vector<Remainder> runs;  ///< but for those that were recorded
  double seconds_of_last_run = 0;
  Json scan;  ///< the graph of the recorded runs' survivors, if one was asked for
  std::vector<StatementResult> statements;
  std::vector<std::uint32_t> features;
  std::vector<std::uint32_t> native_features;  ///< from SanitizerCoverage, as are the comparisons
  std::vector<Comparison> comparisons;
  std::string referenced;  ///< the object whose reference count has risen for longest

  std::string crash;                                                ///< what ended the process
  std::vector<std::pair<std::string, std::uint64_t>> crash_places;  ///< its native frames
  bool hung = false;
  bool was_cut_short = false;  ///< whether it has hung only in that the deadline has ended it
  bool is_too_slow =
      false;  ///< whether it was cut short because its operands take far longer than their examples
  std::string assertion;    ///< the first internal assertion that failed, whether or not it was caught
  std::string error;        ///< an exception that nothing caught
  std::string last_caught;  ///< the last one that a script did catch
  int line = 0;             ///< of the crash or the error
  std::string unmeasured;   ///< why leakloop's own measuring failed

  /// Screening only suspects these, and `Runner::prove_waste` gives those that it has proved. The largest is
  /// first.
  std::vector<Waste> waste;
  std::int64_t passes = 0, saved_tensors = 0, unjudged_tensors = 0;  ///< that the audit for waste has seen

  /// The allocations of all its runs.
  std::int64_t work() const;
  std::int64_t calls() const;
  /// Whether anything that its runs have made has outlived it.
  bool has_survivors() const;
};

struct RunnerOptions {
  std::string target;  ///< a built-in target's name, or the absolute path of a file
  std::string python;
  std::string device = "cpu";
  bool sweeps = false;       ///< whether the forms are those of the target's sweep
  bool hunts_waste = false;  ///< whether screening looks for that, rather than for what a step leaves
};

TargetFile read_target_file(const RunnerOptions& options);

class Runner {
 public:
  /// Reads the target file, and starts its Python without waiting for it.
  explicit Runner(const RunnerOptions& options);
  ~Runner();

  /// Waits for the framework, and finds out which forms it lacks. Throws std::runtime_error if it cannot be
  /// imported, or if the file has a mistake.
  const TargetFile& target();
  const Release& release();
  /// Such as "PyTorch 2.14.1 (cpu)".
  std::string name();

  const std::string& device() const { return device_; }
  const evidence::Rules& rules() const { return rules_; }
  evidence::Symbols& symbols() { return symbols_; }

  /// After this long, a step is taken to hang.
  static constexpr int kHangSeconds = 20;
  /// From now on, screening does not go on for long after this many seconds have passed.
  void set_deadline(double seconds);
  double seconds_left() const { return deadline_ - since_deadline_was_set_.seconds(); }
  /// It is called before each request, because a finding takes many.
  std::function<void()> before_request = [] {};

  struct Screening {
    const Form* cure = nullptr;
    bool is_traced = false;  ///< whether the features that the first run reaches are wanted
    int seconds = kHangSeconds;
  };
  /// Runs a step up to 8 times in a process that other steps have used, and stops at a run that adds nothing.
  Outcome screen(const Step& step, const Screening& screening);
  Outcome screen(const Step& step) { return screen(step, {}); }

  /// What is wanted of a few further runs, whose allocations are recorded.
  enum class Scan : std::uint8_t {
    None,
    Garbage,      ///< the graph of the last run's blocks, before a collection
    Survivors,    ///< the graph of the blocks that survive
    Holders,      ///< that, and the paths to them, which takes a search of the whole heap
    Overruns,     ///< the blocks that were written past their end
    Buffer,       ///< that, and the largest block too
    Descriptors,  ///< the call that leaves one open
  };
  static constexpr int kFewestRuns = 4;
  struct Script {
    std::string text;
    std::string path;  ///< may be empty
    int runs = 16;
    int calls = 1;  ///< in each run
    int seconds = 90;
    Scan scan = Scan::None;
    int recorded_calls = 1;       ///< in each recorded run
    bool records_midway = false;  ///< rather than last, so that only what is kept for good is in the scan
    bool waits_for_threads = false;
    bool is_model_loop = false;  ///< In the loop language, moving a tensor to a device changes nothing.

    bool has_growing_operand() const;
  };
  /// Runs a whole script in a fresh process. The body of its last `for` is the step.
  Outcome run(const Script& script);

  /// Audits the script's step for waste in a fresh process, and runs it again without each tensor.
  Outcome prove_waste(const Script& script);
  /// Whether `screen` looks for waste.
  bool hunts_waste = false;

  /// Replaces the shared process, which a step may have damaged.
  void renew();

 private:
  Json ask(const Json& request);
  void probe();
  static void describe_operands(Form& form, const Json& descriptions);

  TargetFile target_;
  std::string device_;
  std::unique_ptr<PythonWorker> worker_;
  std::optional<Release> release_;
  evidence::Rules rules_;
  evidence::Symbols symbols_;
  double deadline_ = 1e9;
  double slowest_seconds_ = 0;           ///< of the last runs of steps whose operands were their examples
  std::optional<double> first_seconds_;  ///< of the first step, which has paid for what a new process loads
  Stopwatch since_deadline_was_set_;
};

}  // namespace leakloop::steps
