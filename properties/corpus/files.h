#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "properties/loop/syntax.h"

namespace leakloop {

/// Reads a loop's text. Throws Refusal if there is no such file, or it is too large.
std::string read_source(const std::filesystem::path& path);

/// Nobody ever sees a half-written file: it appears whole, or the old one stays. Throws on failure.
void write_atomically(const std::filesystem::path& path, std::string_view contents);

/// Each path that is no folder, and the `.py` files under each folder, sorted.
std::vector<std::filesystem::path> loop_files(const std::vector<std::string>& paths);

/// "file:line:column: cause"
std::string describe(const loop::Refusal& refusal, const std::filesystem::path& path);

}  // namespace leakloop
