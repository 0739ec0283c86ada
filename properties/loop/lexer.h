#pragma once

#include <string_view>
#include <vector>

#include "properties/loop/syntax.h"

namespace leakloop::loop {

struct Token {
  enum class Kind : std::uint8_t { Word, Number, String, Symbol, Newline, Indent, Dedent, End };
  Kind kind;
  std::string_view text;  ///< points into the source
  Position position;
};

/// Splits Python source into tokens. Throws Refusal.
std::vector<Token> tokenize(std::string_view source);

struct Comment {
  std::string_view text;  ///< what follows the `#`; it points into the source
  int line = 0;
};

/// The comments of Python source, as far as it can be split into tokens.
std::vector<Comment> comments_of(std::string_view source);

}  // namespace leakloop::loop
