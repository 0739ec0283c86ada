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
  std::string input;  ///< as the fuzzer takes it: printed anew, without comments
  int statements = 0;

  bool is_regression() const { return header && !header->signature.empty(); }
  /// Whether a campaign added it for its coverage. Nothing else is ever pruned.
  bool is_prunable() const;
};

/// Empty if the file is damaged, or has gone.
std::optional<StoredLoop> read_stored(const std::filesystem::path& path, const Complaint& complain);

}  // namespace leakloop
