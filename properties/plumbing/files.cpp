#include "properties/plumbing/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <list>

#include "properties/plumbing/finally.h"
#include "properties/plumbing/hash.h"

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
  bool write_all(std::string_view text) const { return is_open() && leakloop::write_all(number_, text); }
  bool sync_file_system() const { return syncfs(number_) == 0; }
  bool sync() const { return fsync(number_) == 0; }
  bool link_as(const fs::path& name) const {
    return linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", number_).c_str(), AT_FDCWD, name.c_str(),
                  AT_SYMLINK_FOLLOW) == 0;
  }

 private:
  int number_;
};

}  // namespace

bool write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(descriptor, text.data(), text.size());
    if (count < 0 && errno != EINTR) return false;
    text.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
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
  const Finally tidy([&] { unlink(staged.c_str()); });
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

void add_files(const fs::path& folder, const std::map<std::string, std::string>& contents_by_name,
               bool must_reach_disk) {
  constexpr std::size_t kMaxOpenFiles = 200;
  for (auto next = contents_by_name.begin(); next != contents_by_name.end();) {
    const auto first = next;
    std::list<Descriptor> nameless;
    bool written = true;
    for (; next != contents_by_name.end() && nameless.size() < kMaxOpenFiles; ++next)
      written &= nameless.emplace_back(folder, O_TMPFILE).write_all(next->second);
    written = written && (!must_reach_disk || nameless.front().sync_file_system());
    for (auto file = first; file != next; ++file, nameless.pop_front()) {
      const fs::path path = folder / file->first;
      // One at a time works on any file system, and its error names the file.
      if (!(written && nameless.front().link_as(path)) && !fs::exists(path))
        write_atomically(path, file->second);
    }
  }
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (!error && access(path.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  if (error) throw std::system_error(error, "cannot write in the folder " + path.string());
}

std::string hash_name(std::string_view text) {
  std::uint64_t hash = text.size();
  for (const char c : text) hash = mix(hash, static_cast<unsigned char>(c));
  return fmt::format("{:016x}", hash);
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = fs::absolute(fs::temp_directory_path()) / "leakloop-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), "cannot make the folder " + pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace leakloop
