#include "properties/trace/evidence.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

namespace leakloop {
namespace {

constexpr std::size_t kMaxFramesShown = 3;

std::string wording_of(const Frame& frame) {
  const std::string file =
      frame.file == kScriptFile ? "line " : std::filesystem::path(frame.file).filename().string();
  const std::string line =
      frame.line == 0 ? "" : fmt::format("{}{}", frame.file == kScriptFile ? "" : ":", frame.line);
  return frame.function.empty() ? file + line : fmt::format("{} ({}{})", frame.function, file, line);
}

}  // namespace

std::string_view chain_label(Ownership ownership) {
  return std::array{"cycle", "held by", "lost", "overrun"}[static_cast<std::size_t>(ownership)];
}

std::string wording_of(const std::vector<Frame>& stack) {
  // Library code can be deep, so the first frames with a source line are shown as well as the very first.
  std::vector<std::string> shown;
  std::size_t with_lines = 0, without = 0;
  for (const Frame& frame : stack) {
    const bool is_first_of_script = frame.file == kScriptFile;
    const bool is_first_of_own = frame.is_own && &frame == &*std::ranges::find_if(stack, &Frame::is_own);
    if ((frame.line > 0 ? with_lines : without)++ < kMaxFramesShown || is_first_of_script || is_first_of_own)
      shown.push_back(wording_of(frame));
    if (is_first_of_script) break;
  }
  return fmt::format("{}", fmt::join(shown, " < "));
}

std::vector<std::pair<std::string, std::string>> rows_of(const LeakEvidence& evidence) {
  std::vector<std::pair<std::string, std::string>> rows{
      {std::string(chain_label(evidence.ownership)),
       evidence.chain.empty() && evidence.ownership != Ownership::None
           ? "the reference counts do not prove which links own"
           : fmt::format("{}", fmt::join(evidence.chain, " -> "))},
      {"at", wording_of(evidence.stack)},
      {"fix", evidence.advice}};
  std::erase_if(rows, [](const auto& row) { return row.second.empty(); });
  return rows;
}

}  // namespace leakloop
