#pragma once

#include <string_view>

#include "properties/loop/syntax.h"

namespace leakloop::loop {

constexpr std::size_t kMaxSourceBytes = std::size_t{4} << 20;
/// Of blocks, and of the tree of one expression.
constexpr int kMaxNesting = 200;

/// Parses a whole file. Throws Refusal.
Loop parse(std::string_view source);
/// Parses statements that need not make up a loop.
Block parse_block(std::string_view source);
Expr parse_expression(std::string_view source);

}  // namespace leakloop::loop
