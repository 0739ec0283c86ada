#pragma once

#include "properties/targets/engine_target.h"
#include "properties/targets/torch_target.h"

namespace leakloop {

struct TargetOptions {
  EngineOptions engine;               ///< PyTorch takes its device from here too
  std::optional<std::string> python;  ///< if set, PyTorch is under test; empty for the default Python
};

inline std::unique_ptr<Target> open_target(const TargetOptions& options) {
  if (!options.python) return engine_target(options.engine);
  if (!options.engine.defects.empty())
    throw std::invalid_argument("defects can be planted only in the engine, not in PyTorch");
  return torch_target(*options.python, options.engine.device);
}

}  // namespace leakloop
