#pragma once

#include "properties/targets/engine_target.h"
#include "properties/targets/torch_target.h"

namespace leakloop {

/// Which target to start, and how.
struct TargetOptions {
  EngineOptions engine;               ///< PyTorch takes its device from here too
  std::optional<std::string> python;  ///< if set, PyTorch is under test; empty for the default Python

  const TargetProfile& profile() const { return python ? kPyTorchProfile : kEngineProfile; }
};

inline std::unique_ptr<Target> open_target(const TargetOptions& options) {
  const TargetProfile& profile = options.profile();
  if (!profile.has_defects && !options.engine.defects.empty())
    throw std::invalid_argument(
        fmt::format("defects can be planted only in the engine, not in {}", profile.title));
  return options.python ? torch_target(*options.python, options.engine.device)
                        : engine_target(options.engine);
}

}  // namespace leakloop
