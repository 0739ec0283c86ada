#pragma once

#include <string>
#include <vector>

#include "properties/loop/syntax.h"

namespace leakloop::loop {

struct FunctionInfo {
  struct Capture {
    int outer;  ///< the variable's slot in the function around this one
    int inner;
  };
  std::vector<std::string> locals;  ///< parameters first, captured variables last
  std::vector<Capture> captures;
};

/// A loop with every name resolved.
struct Program {
  Loop loop;
  std::vector<std::string> globals;
  std::vector<FunctionInfo> functions;
  int sites = 0;     ///< how many expressions there are
  std::string text;  ///< if it was compiled from that
};

/// Throws Refusal for an undefined name or an unsupported call, even in a branch that never runs, and
/// then leaves `loop` as it was.
Program compile(Loop&& loop);
Program compile_text(std::string_view text);

}  // namespace leakloop::loop
