#pragma once

#include <string_view>

namespace leakloop {

/// Whether a cause that a finding or a mute list has stored stands for `current`, which a check has just
/// given.
bool is_same_cause(std::string_view stored, std::string_view current);

}  // namespace leakloop
