#include "properties/corpus/files.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <iostream>

#include "properties/loop/parser.h"

namespace leakloop {

namespace fs = std::filesystem;

namespace {

std::string read_all(std::istream& file) {
  // A piece at a time, so that the limit holds for pipes and devices too. The parser enforces it.
  std::string text;
  for (std::array<char, 1 << 14> piece; file && text.size() <= loop::kMaxSourceBytes;) {
    file.read(piece.data(), piece.size());
    text.append(piece.data(), file.gcount());
  }
  if (file.bad()) throw loop::Refusal({1, 1}, fmt::format("cannot read the file: {}", std::strerror(errno)));
  return text;
}

}  // namespace

std::string read_source(const fs::path& path) {
  if (path == kStandardInput) return read_all(std::cin);
  if (std::error_code ignored; fs::is_directory(path, ignored))
    throw loop::Refusal({1, 1}, "this is a folder, not a file");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw loop::Refusal({1, 1}, fmt::format("cannot read the file: {}", std::strerror(errno)));
  return read_all(file);
}

bool is_named_by_hash(const fs::path& path) {
  const std::string stem = path.stem();
  return (stem.size() == 16 || stem.size() == 40) &&
         stem.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::vector<fs::path> loop_files(const std::vector<std::string>& paths) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    if (path != kStandardInput && !fs::exists(path))
      throw std::runtime_error(path + ": there is no such file or folder");
    if (path == kStandardInput || !fs::is_directory(path)) {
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
