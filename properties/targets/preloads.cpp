#include "properties/targets/preloads.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "properties/plumbing/process.h"
#include "properties/plumbing/text.h"

namespace leakloop {
namespace {

/// The loader splits the list at colons and at spaces.
std::vector<std::string> libraries_in(std::string list) {
  std::ranges::replace(list, ':', ' ');
  std::istringstream stream(list);
  return {std::istream_iterator<std::string>(stream), {}};
}

bool is_named(const std::string& library, std::string_view part) {
  return std::filesystem::path(library).filename().string().find(part) != std::string::npos;
}

bool is_asan(const std::string& library) { return is_named(library, "asan"); }

/// GCC's runtime also serves what Clang has built. The search for it is the compiler's own.
std::string asan_runtime() {
  const TemporaryFolder folder;
  Process compilers({{"/bin/sh", "-c",
                      "for compiler in \"$CXX\" c++ g++ clang++; do $compiler -print-file-name=libasan.so; "
                      "$compiler -print-file-name=libclang_rt.asan-$(uname -m).so; done"},
                     {},
                     folder.path()});
  compilers.wait();
  const std::string log = compilers.log();
  for (const std::string_view line : lines_of(log)) {
    if (std::error_code ignored; line.starts_with('/') && std::filesystem::is_regular_file(line, ignored))
      return std::string(line);
  }
  return "";
}

}  // namespace

bool reserve_preloads_for_python(bool with_asan) {
  std::vector<std::string> libraries =
      libraries_in(environment_variable(kUsersPreloads) + ":" + environment_variable("LD_PRELOAD"));
  unsetenv("LD_PRELOAD");
  // Python runs in another folder.
  for (std::string& library : libraries)
    library = library.find('/') != std::string::npos ? std::filesystem::absolute(library).string() : library;
  if (with_asan && std::ranges::none_of(libraries, is_asan)) libraries.push_back(asan_runtime());
  const bool is_complete = std::erase(libraries, "") == 0;
  setenv(kUsersPreloads, fmt::format("{}", fmt::join(libraries, ":")).c_str(), 1);
  return is_complete;
}

std::string preloads_with(const std::string& ours) {
  const std::vector<std::string> users = libraries_in(environment_variable(kUsersPreloads));
  std::vector<std::string> first, others, allocators;
  for (const std::string& library : users)
    (is_asan(library) ? first : (is_named(library, "malloc") && !ours.empty() ? allocators : others))
        .push_back(library);
  // ASan must come first, and intercepts exceptions only if the C++ library is there when it starts.
  if (!first.empty()) others.emplace_back("libstdc++.so.6");
  if (!ours.empty()) first.push_back(ours);
  // Another allocator is loaded, but behind glibc's, because its blocks would escape the ledger.
  if (!allocators.empty()) others.insert(others.end(), {"libc.so.6", "libstdc++.so.6"});
  for (const std::vector<std::string>* later : {&others, &allocators})
    std::ranges::copy(*later, std::back_inserter(first));
  return fmt::format("{}", fmt::join(first, ":"));
}

}  // namespace leakloop
