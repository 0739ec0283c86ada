#pragma once

#include "engine/devices/device.h"

/// The CUDA module's one entry point. Returns a new device, or null and the reason.
extern "C" leakloop::engine::Device* leakloop_open_cuda(std::string* problem);
