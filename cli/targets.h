#pragma once

#include "cli/commands.h"
#include "steps/script.h"

namespace leakloop::cli {

/// What `check` and `shrink` run a file on. A Python takes seconds to start, so each is opened when a file
/// needs it.
class Targets {
 public:
  /// `automatic_device` is what "auto" means for the engine.
  Targets(const Options& options, const std::string& automatic_device);

  const TargetOptions& options() const { return loop_options_; }
  Target& for_loops();
  steps::Runner& for_steps();
  /// The name of the one that was used last.
  const std::string& name() const { return name_; }

  /// Gives the verdict of a loop of the loop language, or of a script that ends in a closed step.
  struct Judged {
    Report report;
    std::optional<loop::Program> program;  ///< It is empty for a script.
  };
  Judged check(const std::string& text, const std::string& path, const CheckOptions& checking);

 private:
  const Options& options_;
  TargetOptions loop_options_;
  std::unique_ptr<Target> loops_;
  std::optional<steps::Runner> steps_;
  std::string name_;
};

}  // namespace leakloop::cli
