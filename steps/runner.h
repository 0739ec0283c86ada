#pragma once

// Runs closed steps and scripts in the framework's process, and says what they left behind.

#include <memory>

#include "properties/targets/target.h"
#include "steps/step.h"

namespace leakloop {
class PythonWorker;
}

namespace leakloop::steps {

/// What one run of a step has left behind. But for the garbage, the figures are from after a collection.
struct Remainder {
  std::int64_t blocks = 0;
  std::int64_t heap_bytes = 0;
  std::int64_t allocations = 0;  ///< that the run made, whether it freed them or not
  std::int64_t tensor_bytes = 0;
  std::int64_t garbage_bytes = 0;  ///< of the tensors that the collection freed
};

/// What became of one statement, over all runs.
struct StatementResult {
  static constexpr int kRan = 1, kRaised = 2;

  int form = 0;
  int flags = 0;  ///< It has neither flag if it was never reached, or lacked a variable.
  std::string error;
};

struct Outcome {
  bool is_not_python = false;  ///< whether the error is one of syntax
  bool has_loop = false;       ///< whether the loop was reached
  std::vector<Remainder> runs;
  std::int64_t blocks_released = 0;  ///< by what follows the loop; only a script's run measures this
  std::vector<StatementResult> statements;
  std::vector<std::uint32_t> features;

  std::string crash;  ///< what ended the process
  bool hung = false;
  std::string assertion;   ///< the first internal assertion that failed, whether or not it was caught
  std::string error;       ///< an exception that nothing caught
  int line = 0;            ///< of the crash or the error
  std::string unmeasured;  ///< why leakloop's own measuring failed

  /// The allocations of all its runs.
  std::int64_t work() const;
};

struct RunnerOptions {
  std::string target;  ///< a built-in target's name, or the absolute path of a file
  std::string python;
  std::string device = "cpu";
  bool sweeps = false;  ///< whether the forms are those of the target's sweep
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

  /// Runs a step up to 8 times in a process that other steps have used, and stops at a run that leaves
  /// nothing.
  Outcome screen(const Step& step, const Form* cure = nullptr);
  /// The same, with the features that the first run reaches.
  Outcome trace(const Step& step);

  struct Script {
    std::string text;
    std::string path;  ///< may be empty
    bool until_clean = true;
    int runs = 300;  ///< so that a cache that is merely filling comes to an end
    int seconds = 60;
  };
  /// Runs a whole script in a fresh process. The body of its last `for` is the step.
  Outcome run(const Script& script);

  /// Replaces the shared process, which a step may have damaged.
  void renew();

 private:
  Outcome run(const Step& step, const Form* cure, bool is_traced);
  void probe();

  TargetFile target_;
  std::string device_;
  std::unique_ptr<PythonWorker> worker_;
  std::optional<Release> release_;
};

}  // namespace leakloop::steps
