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

/// With its parents. Throws unless files can then be written in it.
void make_folder(const std::filesystem::path& path);

/// 16 hex digits that are the same in every build.
std::string hash_name(std::string_view text);
/// By us or by libFuzzer.
bool is_named_by_hash(const std::filesystem::path& path);

/// Each path that is no folder; and under each folder, sorted, the `.py` files and those that libFuzzer
/// named. Hidden files and folders are left out. Throws if a path does not exist.
std::vector<std::filesystem::path> loop_files(const std::vector<std::string>& paths);

/// "file:line:column: cause"
std::string describe(const loop::Refusal& refusal, const std::filesystem::path& path);

}  // namespace leakloop
