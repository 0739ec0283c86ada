#pragma once

#include <gtest/gtest.h>

#include <filesystem>

#include "properties/check/check.h"
#include "properties/loop/parser.h"
#include "properties/targets/engine_target.h"

namespace leakloop::tests {

/// The checkout, which the environment can name for binaries that were built elsewhere.
inline std::filesystem::path source_dir() {
  const char* moved = std::getenv("LEAKLOOP_SOURCE_DIR");
  return moved != nullptr ? moved : LEAKLOOP_SOURCE_DIR;
}

/// The CUDA module that is built on tests/stand_in, or the mutant of it that the environment names.
inline std::string stand_in_module() {
  const char* mutant = std::getenv("LEAKLOOP_STAND_IN");
  const std::filesystem::path programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return (programs / "../tests/stand_in" / (mutant != nullptr ? mutant : "cuda")).string() + ".so";
}

inline loop::Program program_of(std::string_view text) { return loop::compile(loop::parse(text)); }

/// A loop with the usual imports and a parameter `w` of 16 bytes. A one-line set-up puts the body at line 7.
inline std::string loop_with(const std::string& set_up, const std::string& body) {
  std::string text =
      "import torch\nfrom collections import deque\nfrom torch.utils.checkpoint import checkpoint\n"
      "w = torch.rand(2, 2, requires_grad=True)\n" +
      set_up + "\nfor i in range(9):\n  ";
  for (const char c : body) text += c == '\n' ? "\n  " : std::string(1, c);
  return text + "\n";
}

inline Report check_text(std::string_view text, const EngineOptions& engine = {},
                         const CheckOptions& options = {}) {
  return check(program_of(text), *engine_target(engine), options);
}

/// For the names of parameterised tests.
inline std::string identifier(std::string_view text) {
  std::string name(text);
  std::ranges::replace_if(name, [](char c) { return std::isalnum(static_cast<unsigned char>(c)) == 0; }, '_');
  return name;
}

}  // namespace leakloop::tests
