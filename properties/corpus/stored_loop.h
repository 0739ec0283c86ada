#pragma once

#include <filesystem>
#include <functional>

#include "properties/corpus/entry.h"

namespace leakloop {

/// Hears of a file that is skipped: "file:line:column: cause".
using Complaint = std::function<void(const std::string&)>;

struct StoredLoop {
  std::filesystem::path path;
  std::string text;
  std::optional<Header> header;
  /// A loop is printed anew for the fuzzer, with nothing in it that has not been checked. Only its target's
  /// forms can check a closed step, so that is its text after a step line.
  std::string input;
  int statements = 0;  ///< zero for a closed step

  bool is_step() const { return header && !header->target.empty(); }
  bool is_regression() const { return header && !header->signature.empty(); }
  /// Whether a campaign added it for its coverage. Nothing else is ever pruned.
  bool is_prunable() const;
};

/// Empty if the file is damaged, or has gone.
std::optional<StoredLoop> read_stored(const std::filesystem::path& path, const Complaint& complain);

}  // namespace leakloop
