#pragma once

// Follows the Python calls of recorded runs, so that an allocation can note its Python stack without calling
// into Python.

#include <cstdint>
#include <string>

namespace leakloop::preload {

struct PythonFunction {
  std::string module, name, file;
};

/// One frame of a stack. Stacks share their outer frames, and the number zero is no frame.
struct PythonCall {
  std::uint32_t caller = 0;
  const PythonFunction* function = nullptr;
  int line = 0;
  bool has_raised = false;  ///< whether that line has ended in an exception
};

/// The number of this thread's innermost frame. The caller must be `Unseen`.
std::uint32_t current_call();
const PythonCall& python_call(std::uint32_t number);

}  // namespace leakloop::preload
