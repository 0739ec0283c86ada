#pragma once

// The libraries that are preloaded into a framework's Python: the user's, ASan's runtime, and leakloop's own.

#include <string>

namespace leakloop {

/// Has the user's libraries. Python puts them back into LD_PRELOAD for the programs that it starts.
constexpr const char* kUsersPreloads = "LEAKLOOP_USERS_PRELOAD";

/// Keeps what LD_PRELOAD has for the Pythons that this process starts, and from its other children. Returns
/// false if ASan's runtime is wanted there too, and cannot be found.
bool reserve_preloads_for_python(bool with_asan);

/// The value of LD_PRELOAD for a Python. `ours` may be empty.
std::string preloads_with(const std::string& ours);

}  // namespace leakloop
