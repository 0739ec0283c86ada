#include "properties/corpus/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "properties/loop/parser.h"

namespace leakloop {

namespace fs = std::filesystem;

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
  // A device or a pipe must not be replaced by a file.
  const bool in_place = fs::exists(path) && !fs::is_regular_file(path);
  const fs::path target = fs::is_symlink(path) && !in_place ? fs::weakly_canonical(path) : path;
  const fs::path partial =
      in_place ? path
               : target.parent_path() / fmt::format(".{}.{}.partial", target.filename().string(), getpid());
  const int file = open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  bool written = file >= 0;
  while (written && !contents.empty()) {
    const ssize_t count = write(file, contents.data(), contents.size());
    written = count >= 0 || errno == EINTR;
    contents.remove_prefix(std::max<ssize_t>(count, 0));
  }
  written = written && (in_place || (fsync(file) == 0 && rename(partial.c_str(), target.c_str()) == 0));
  const int cause = errno;
  if (file >= 0) close(file);
  if (written) return;
  if (!in_place) unlink(partial.c_str());
  throw std::system_error(cause, std::generic_category(), "cannot write " + path.string());
}

std::vector<fs::path> loop_files(const std::vector<std::string>& paths) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    if (!fs::is_directory(path)) {
      files.emplace_back(path);
      continue;
    }
    const auto first = std::ssize(files);
    for (const auto& entry : fs::recursive_directory_iterator(path)) {
      if (entry.path().extension() == ".py" && !entry.is_directory()) files.push_back(entry.path());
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
