#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace leakloop {

/// Writes all of the text to a file descriptor, and returns whether it could.
bool write_all(int descriptor, std::string_view text);

/// Nobody ever sees a half-written file: it appears whole, or the old one stays. Throws on failure.
void write_atomically(const std::filesystem::path& path, std::string_view contents);

/// Writes each of the files as `write_atomically` does, but waits for the disk at most once. A name that is
/// taken is left as it is.
void add_files(const std::filesystem::path& folder,
               const std::map<std::string, std::string>& contents_by_name, bool must_reach_disk);

/// Makes a folder and its parents. Throws unless files can then be written in it.
void make_folder(const std::filesystem::path& path);

/// A file name of 16 hex digits that follows from the text, and is the same in every build.
std::string hash_name(std::string_view text);

/// A folder that is removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace leakloop
