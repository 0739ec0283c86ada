#pragma once

#include <string>

#include "properties/loop/syntax.h"

namespace leakloop::loop {

/// Python source that parses back to the same tree.
std::string print(const Loop& loop);
std::string print(const Stmt& stmt);
std::string print(const Expr& expr);

}  // namespace leakloop::loop
