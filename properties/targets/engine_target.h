#pragma once

#include <memory>

#include "properties/targets/target.h"

namespace leakloop {

namespace engine {
class Device;
}  // namespace engine

struct EngineOptions {
  std::string device = "meta";
  std::vector<std::string> defects;
};

/// leakloop's own engine, in a new context for each run. Throws if the device or a defect is not to be had.
std::unique_ptr<Target> engine_target(const EngineOptions& options);
/// The same on a device of your own.
std::unique_ptr<Target> engine_target_on(std::shared_ptr<engine::Device> device);

}  // namespace leakloop
