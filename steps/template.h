#pragma once

// The text of a form, with its placeholders. docs/targets.md has the syntax.

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace leakloop::steps {

struct Piece {
  enum class Kind : std::uint8_t {
    Text,
    First,     ///< `$a`
    Second,    ///< `$b`
    Out,       ///< `$out`
    Function,  ///< `$fn`
    Choice,    ///< `$(x|y)`
    Block,     ///< `$block`, whose indentation is in `text`
    Operand,   ///< how an operand differs from its example; the target file's reader writes it as `$@0`
  };

  Kind kind = Kind::Text;
  std::string text;
  int index = 0;  ///< among the choices of its template, the blocks, or the operands of its form
  std::vector<std::vector<Piece>> alternatives;
};

struct TemplateError : std::runtime_error {
  TemplateError(int at_line, const std::string& cause) : std::runtime_error(cause), line(at_line) {}
  int line;  ///< counted from 0, in the text as it was given
};

class Template {
 public:
  Template() = default;
  /// Throws TemplateError.
  explicit Template(std::string_view text, int operands = 0);

  const std::vector<Piece>& pieces() const { return pieces_; }
  /// How many alternatives each choice has. A choice comes before those that are nested in it.
  const std::vector<int>& choice_sizes() const { return choice_sizes_; }
  int blocks() const { return blocks_; }

  /// The pieces that are left once these alternatives are chosen.
  std::vector<const Piece*> chosen(const std::vector<int>& choices) const;
  bool has(Piece::Kind kind, const std::vector<int>& choices) const;
  /// Whether any alternative has such a piece.
  bool may_have(Piece::Kind kind) const { return (kinds_ >> static_cast<unsigned>(kind) & 1U) != 0; }
  /// Whether it is one `with` around one block, and so cleans up after an exception and can be nested in
  /// itself.
  bool is_with() const;

 private:
  class Parser;

  std::vector<Piece> pieces_;
  std::vector<int> choice_sizes_;
  int blocks_ = 0;
  unsigned kinds_ = 0;
};

/// The text without its common indentation, its carriage returns and the blank lines around it.
std::string dedented(std::string_view text);
/// The text with `indentation` before each line that is not empty.
std::string indented(std::string_view text, std::string_view indentation);
/// Whether `word` occurs in the text as a whole identifier, and not as an attribute.
bool mentions(std::string_view text, std::string_view word);
bool is_identifier_character(char c);

}  // namespace leakloop::steps
