#pragma once

#include <memory>

#include "properties/targets/target.h"

namespace leakloop {

/// Real PyTorch, in a worker process of the given Python. `device` is "cpu" or "cuda". Throws if that Python
/// has no usable PyTorch.
std::unique_ptr<Target> torch_target(const std::string& python, const std::string& device);

/// The script that starts leakloop's Python package.
std::string python_entry();
/// `wanted`, $LEAKLOOP_PYTHON or python3, as an absolute path. Throws if there is none.
std::string find_python(const std::string& wanted);

}  // namespace leakloop
