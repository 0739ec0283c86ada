#pragma once

// libFuzzer neither writes atomically nor minds what it reads, so it never touches a user's folder. It works
// in a scratch folder, and loops pass between the two through here.

#include <filesystem>
#include <functional>
#include <set>
#include <string>

#include "properties/corpus/entry.h"

namespace leakloop::fuzz {

/// libFuzzer would cut a longer input short.
constexpr std::size_t kMaxInputBytes = 1500;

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

/// Adds a loop under a name that follows from its text, with the verdict that the model gives it.
std::filesystem::path store(const std::filesystem::path& folder, const std::string& input);

/// Keeps a user's folder and a scratch folder in step. Any number of campaigns can share the first.
class WorkingCorpus {
 public:
  WorkingCorpus(std::filesystem::path folder, std::filesystem::path scratch, Complaint complain);

  /// Gives the fuzzer the loops that have appeared in the user's folder.
  void fetch();
  /// Saves those that the fuzzer has added.
  void publish();

 private:
  std::filesystem::path folder_;
  std::filesystem::path scratch_;
  Complaint complain_;
  std::set<std::filesystem::path> seen_;  ///< in either folder
};

}  // namespace leakloop::fuzz
