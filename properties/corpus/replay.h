#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "properties/corpus/entry.h"
#include "properties/targets/open_target.h"

namespace leakloop {

struct Mismatch {
  std::string message;
  std::string signature;  ///< of the bug, if it is one
};

/// Checks saved loops against their headers.
class Replayer {
 public:
  /// With defects in `options`, the recorded verdicts are required of that engine.
  explicit Replayer(const TargetOptions& options) : options_(options.engine), target_(open_target(options)) {}

  const Target& target() const { return *target_; }

  /// What is wrong with the file, if anything.
  std::optional<Mismatch> replay(const std::filesystem::path& path);

  using Listener = std::function<void(const std::filesystem::path&, const std::optional<Mismatch>&)>;
  /// Tells of each file, in order and on this thread. On meta, where memory is no concern, all cores help.
  void replay_each(const std::vector<std::filesystem::path>& files, const Listener& listener);

 private:
  Target& target_with(const std::vector<std::string>& defects, bool needs_arithmetic);

  EngineOptions options_;
  std::unique_ptr<Target> target_;
  std::map<std::pair<std::vector<std::string>, std::string>, std::unique_ptr<Target>> targets_;
};

}  // namespace leakloop
