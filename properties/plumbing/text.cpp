#include "properties/plumbing/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace leakloop {

std::vector<std::string_view> lines_of(std::string_view source) {
  if (source.starts_with("\xef\xbb\xbf")) source.remove_prefix(3);
  std::vector<std::string_view> lines;
  while (!source.empty()) {
    const std::size_t end = std::min(source.find_first_of("\r\n"), source.size());
    lines.push_back(source.substr(0, end));
    source.remove_prefix(std::min(end + (source.substr(end).starts_with("\r\n") ? 2 : 1), source.size()));
  }
  return lines;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string format_number(double value, int decimals) {
  std::string text = fmt::format("{:.{}f}", value, decimals);
  if (decimals > 0) {
    text.erase(text.find_last_not_of('0') + 1);
    if (text.back() == '.') text.pop_back();
  }
  for (std::size_t end = std::min(text.find('.'), text.size()); end > 3; end -= 3)
    text.insert(end - 3, 1, ',');
  return text;
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  std::size_t unit = 0;
  // MiB stretch to four digits: that is how GPU tools print them.
  for (; unit + 1 < kUnits.size() && bytes >= (unit == 2 ? 10'000 : 1024); ++unit) bytes /= 1024;
  return format_number(bytes, bytes < 1 ? 4 : static_cast<int>(bytes < 100)) + " " + kUnits[unit];
}

}  // namespace leakloop
