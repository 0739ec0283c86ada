#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "properties/corpus/entry.h"
#include "properties/targets/open_target.h"

namespace leakloop {

struct Mismatch {
  std::string message;
  bool is_for_other_target = false;  ///< whether the file was left out, rather than checked
  std::optional<Report> bug;         ///< its report, if it has a bug
};

/// Checks saved loops against their headers.
class Replayer {
 public:
  /// Checks the files that are not in the loop language, on a Python target.
  struct Scripts {
    std::string framework;
    bool takes_loops = true;  ///< whether the target runs the loop language too
    std::function<Report(const std::string& text, const std::filesystem::path&)> check;
    /// Adds the evidence to the report of a loop that leaks there.
    std::function<void(const std::string& text, Report&)> add_evidence;
  };

  /// With defects in `options`, the recorded verdicts are required of that engine.
  explicit Replayer(TargetOptions options) : options_(std::move(options)) { target_with({}, false); }
  /// This one opens its target only for the first loop.
  Replayer(TargetOptions options, Scripts scripts)
      : options_(std::move(options)), scripts_(std::move(scripts)) {}

  /// Checks every file for waste alone, whatever its signature.
  void hunt_waste() { hunts_waste_ = true; }

  bool has_target() const { return target_ != nullptr; }
  const Target& target() const { return *target_; }

  /// What is wrong with the file, if anything.
  std::optional<Mismatch> replay(const std::filesystem::path& path);

  using Listener = std::function<void(const std::filesystem::path&, const std::optional<Mismatch>&)>;
  /// Tells of each file, in order and on this thread. On meta, where memory is no concern, all cores help.
  void replay_each(const std::vector<std::filesystem::path>& files, const Listener& listener);

 private:
  Target& target_with(const std::vector<std::string>& defects, bool needs_arithmetic);

  std::optional<Mismatch> replay_loop(const std::filesystem::path& path, const std::string& text,
                                      const std::optional<Header>& header);

  TargetOptions options_;
  Scripts scripts_;
  bool hunts_waste_ = false;
  std::unique_ptr<Target> target_;
  std::map<std::pair<std::vector<std::string>, std::string>, std::unique_ptr<Target>> targets_;
};

}  // namespace leakloop
