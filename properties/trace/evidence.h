#pragma once

// Who owns the memory of a leak, and where it comes from.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace leakloop {

enum class Ownership : std::uint8_t {
  Cycle,  ///< The leaked objects own each other.
  Held,   ///< Something older owns them.
  Lost,   ///< Nothing points to them.
  None,   ///< This is the evidence of a fault: where it has crashed, or which block it has overrun.
};

constexpr std::string_view name_of(Ownership ownership) {
  return std::array{"cycle", "held", "lost", ""}[static_cast<std::size_t>(ownership)];
}

struct Frame {
  std::string function;
  std::string file;  ///< the source file; or the library, where there is no debug information
  int line = 0;      ///< zero where there is no debug information
  bool is_own =
      false;  ///< whether it is Python code that is neither the framework's, Python's nor the script's

  friend bool operator==(const Frame&, const Frame&) = default;
};

/// The file of a frame that lies in the checked script itself, until the script has a name.
constexpr std::string_view kScriptFile = "<loop>";

struct LeakEvidence {
  Ownership ownership = Ownership::Lost;
  /// The owners, from the outermost. A cycle ends in "back to" its first, and is left out unless the
  /// reference counts prove each of its links.
  std::vector<std::string> chain;
  /// Where the cycle is closed, the holder is added to, or the lost block is allocated. The innermost frame
  /// is first.
  std::vector<Frame> stack;
  std::string holder;  ///< empty unless it is held
  std::string advice;  ///< the usual fix, if there is one
};

/// The label of a report's row that has the chain.
std::string_view chain_label(Ownership ownership);
/// The telling frames, on one line.
std::string wording_of(const std::vector<Frame>& stack);
/// The labelled rows in which every report gives the evidence. The first has the chain.
std::vector<std::pair<std::string, std::string>> rows_of(const LeakEvidence& evidence);

}  // namespace leakloop
