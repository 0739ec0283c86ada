#include "engine/devices/device.h"

namespace leakloop::engine {

std::shared_ptr<Device> open_device(std::string_view name) {
  if (name == "cpu") return cpu_device();
  if (name == "meta") return meta_device();
  if (name == "cuda") return cuda_device();
  throw DeviceError("unknown device '" + std::string(name) + "': expected cpu, cuda or meta");
}

}  // namespace leakloop::engine
