#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "properties/loop/syntax.h"
#include "properties/plumbing/files.h"

namespace leakloop {

/// The name that stands for standard input wherever a file is read.
constexpr const char* kStandardInput = "-";

/// Reads a loop's text. Throws Refusal if there is no such file, or it is too large.
std::string read_source(const std::filesystem::path& path);

/// Whether a campaign or libFuzzer, rather than a person, has named this file.
bool is_named_by_hash(const std::filesystem::path& path);

/// Each path that is no folder; and under each folder, sorted, the `.py` files and those that libFuzzer
/// named. Hidden files and folders are left out. Throws if a path does not exist.
std::vector<std::filesystem::path> loop_files(const std::vector<std::string>& paths);

/// "file:line:column: cause"
std::string describe(const loop::Refusal& refusal, const std::filesystem::path& path);

}  // namespace leakloop
