#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace leakloop {

/// The lines of a text, without their endings and without a byte order mark.
std::vector<std::string_view> lines_of(std::string_view source);

/// The text without the blanks around it.
std::string_view trimmed(std::string_view text);

/// The text with its ASCII letters in lower case.
std::string lower_case(std::string_view text);

/// With commas between thousands, and no more decimals than it needs.
std::string format_number(double value, int decimals = 0);

/// "512 B", "1.5 KiB", "1,916 MiB"
std::string format_bytes(double bytes);

}  // namespace leakloop
