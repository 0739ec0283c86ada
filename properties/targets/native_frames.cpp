#include "properties/targets/native_frames.h"

#include <cxxabi.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <vector>

#include "properties/trace/cause.h"

namespace leakloop {
namespace {

/// Every crash passes through these, so they tell nothing.
bool is_runtime(std::string_view library) {
  return std::ranges::any_of(std::array{"libc.so", "libc-", "libpthread", "libstdc++", "libgcc", "preload.so",
                                        "linux-vdso", "libpython", "python", "libasan", "libclang_rt"},
                             [&](std::string_view prefix) { return library.starts_with(prefix); });
}

/// The qualified name, without its result, its template arguments and its parameters.
std::string function_name(const std::string& symbol) {
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  std::string name;
  int depth = 0;
  for (const char c : std::string_view(demangled ? demangled.get() : symbol.c_str())) {
    if (c == '(' && depth == 0) break;
    depth += c == '<' ? 1 : 0;
    if (depth == 0) name += c;
    depth -= c == '>' && depth > 0 ? 1 : 0;
  }
  return name.substr(name.rfind(' ') + 1);
}

}  // namespace

std::string with_native_place(const std::string& crash, std::span<const NativeFrame> frames) {
  constexpr std::size_t kFramesNamed = 2;
  std::vector<std::string> names;
  std::string innermost;
  for (const NativeFrame& frame : frames) {
    // What lies beyond is the Python code that made the call, and differs from step to step.
    if (frame.symbol.starts_with("_PyEval_EvalFrame") || names.size() == kFramesNamed) break;
    const std::string library = std::filesystem::path(frame.library).filename();
    if (is_runtime(library)) continue;
    if (!frame.symbol.empty()) names.push_back(function_name(frame.symbol));
    if (innermost.empty()) innermost = fmt::format("{}+{}", library, frame.offset);
  }
  if (frames.empty()) return crash;
  if (names.empty()) names = {innermost.empty() ? "the interpreter" : innermost};
  return fmt::format("{}{}{}", crash, kBeforeNativePlace, fmt::join(names, " < "));
}

}  // namespace leakloop
