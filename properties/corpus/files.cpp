#include "properties/corpus/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "properties/loop/machine.h"
#include "properties/loop/parser.h"

namespace leakloop {

namespace fs = std::filesystem;

namespace {

/// A file open for writing. Where a call fails, `errno` says why.
class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags)
      : number_(open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    const int cause = errno;
    if (is_open()) close(number_);
    errno = cause;
  }

  bool is_open() const { return number_ >= 0; }
  bool write_all(std::string_view rest) const {
    while (is_open() && !rest.empty()) {
      const ssize_t count = write(number_, rest.data(), rest.size());
      if (count < 0 && errno != EINTR) return false;
      rest.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return is_open();
  }
  bool sync() const { return fsync(number_) == 0; }
  bool link_as(const fs::path& name) const {
    return linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", number_).c_str(), AT_FDCWD, name.c_str(),
                  AT_SYMLINK_FOLLOW) == 0;
  }

 private:
  int number_;
};

}  // namespace

std::string read_source(const fs::path& path) {
  if (std::error_code ignored; fs::is_directory(path, ignored))
    throw loop::Refusal({1, 1}, "this is a folder, not a file");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw loop::Refusal({1, 1}, fmt::format("cannot read the file: {}", std::strerror(errno)));
  // A piece at a time, so that the limit holds for pipes and devices too. The parser enforces it.
  std::string text;
  for (std::array<char, 1 << 14> piece; file && text.size() <= loop::kMaxSourceBytes;) {
    file.read(piece.data(), piece.size());
    text.append(piece.data(), file.gcount());
  }
  if (file.bad()) throw loop::Refusal({1, 1}, fmt::format("cannot read the file: {}", std::strerror(errno)));
  return text;
}

void write_atomically(const fs::path& path, std::string_view contents) {
  const auto require = [&](bool done) {
    if (!done) throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  };
  if (fs::exists(path) && !fs::is_regular_file(path)) {  // a device or a pipe must not be replaced by a file
    require(Descriptor(path, 0).write_all(contents));
    return;
  }
  const fs::path target = fs::absolute(fs::is_symlink(path) ? fs::weakly_canonical(path) : path);
  const fs::path staged =
      target.parent_path() / fmt::format(".{}.{}.new", hash_name(target.string()), getpid());
  const loop::Finally tidy([&] { unlink(staged.c_str()); });
  // A file without a name leaves nothing behind if we are killed. Not every file system has them.
  if (const Descriptor nameless(target.parent_path(), O_TMPFILE); nameless.is_open()) {
    require(nameless.write_all(contents) && nameless.sync());
    if (nameless.link_as(target)) return;
    if (nameless.link_as(staged)) {
      require(rename(staged.c_str(), target.c_str()) == 0);
      return;
    }
  }
  const Descriptor named(staged, O_CREAT | O_TRUNC);
  require(named.write_all(contents) && named.sync() && rename(staged.c_str(), target.c_str()) == 0);
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (!error && access(path.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  if (error) throw std::system_error(error, "cannot write in the folder " + path.string());
}

std::string hash_name(std::string_view text) {
  std::uint64_t hash = text.size();
  for (const char c : text) hash = loop::mix(hash, static_cast<unsigned char>(c));
  return fmt::format("{:016x}", hash);
}

bool is_named_by_hash(const fs::path& path) {
  const std::string stem = path.stem();
  return (stem.size() == 16 || stem.size() == 40) &&
         stem.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::vector<fs::path> loop_files(const std::vector<std::string>& paths) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    if (!fs::exists(path)) throw std::runtime_error(path + ": there is no such file or folder");
    if (!fs::is_directory(path)) {
      files.emplace_back(path);
      continue;
    }
    const auto first = std::ssize(files);
    for (fs::recursive_directory_iterator entry(path); entry != end(entry); ++entry) {
      const fs::path& found = entry->path();
      if (found.filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (std::error_code ignored;
                 !entry->is_directory(ignored) &&
                 (found.extension() == ".py" || (!found.has_extension() && is_named_by_hash(found)))) {
        files.push_back(found);
      }
    }
    std::sort(files.begin() + first, files.end());
  }
  return files;
}

std::string describe(const loop::Refusal& refusal, const fs::path& path) {
  return fmt::format("{}:{}:{}: {}", path.string(), refusal.position.line, refusal.position.column,
                     refusal.what());
}

}  // namespace leakloop
