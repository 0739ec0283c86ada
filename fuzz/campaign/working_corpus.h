#pragma once

#include <future>
#include <map>

#include "fuzz/protocol/events.h"
#include "properties/plumbing/files.h"

namespace leakloop::fuzz {

/// The folder that a campaign's workers read, and that the driver adds their loops to. libFuzzer never writes
/// there, because it does not write atomically.
class WorkingCorpus {
 public:
  /// Without a folder of the user's, a temporary one lets the workers share loops, and a new worker resume.
  explicit WorkingCorpus(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }
  void add(const KeptLoop& kept);
  /// Begins to save what has been added, unless the disk is still busy. Throws if an earlier save has failed.
  void save_in_background();
  /// Returns once everything is saved. Throws on failure.
  void save();

 private:
  std::optional<TemporaryFolder> temporary_;
  std::filesystem::path folder_;
  std::map<std::string, std::string> unsaved_;  ///< by file name
  std::future<void> saving_;
};

}  // namespace leakloop::fuzz
