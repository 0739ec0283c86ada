#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace leakloop {

/// Known signatures that are no failure, each with its reason. docs/corpus.md has the format.
class Mutes {
 public:
  /// Throws std::runtime_error, with the file and line, for what it cannot read.
  void add_file(const std::filesystem::path& path);
  /// A signature is muted along with the others of its cause.
  std::optional<std::string> reason_for(std::string_view signature) const;
  void add(std::string_view signature, std::string_view reason);
  /// Each signature with its reason.
  const std::vector<std::pair<std::string, std::string>>& entries() const { return entries_; }
  /// "file:line:column: cause" for each line that is so broad that it would hide new bugs.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::vector<std::pair<std::string, std::string>> entries_;
  std::vector<std::string> warnings_;
};

}  // namespace leakloop
