#include "steps/template.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "properties/plumbing/text.h"

namespace leakloop::steps {

using Kind = Piece::Kind;

class Template::Parser {
 public:
  Parser(std::string_view source, int operands, Template& result)
      : text_(dedented(source)), operands_(operands), result_(result) {
    const std::size_t first = std::min(source.find_first_not_of(" \t\r\n"), source.size());
    first_line_ = static_cast<int>(std::ranges::count(source.substr(0, first), '\n'));
    if (text_.empty()) fail("the step is empty");
  }

  /// Within a choice, this stops at the `|` or the `)` that ends an alternative.
  std::vector<Piece> sequence(bool in_choice) {
    std::vector<Piece> pieces;
    int depth = 0;
    char quote = 0;
    while (at_ < text_.size()) {
      const char c = text_[at_];
      if (in_choice && depth == 0 && quote == 0 && (c == '|' || c == ')')) return pieces;
      ++at_;
      if (c == '$') {
        pieces.push_back(placeholder(pieces, in_choice));
        result_.kinds_ |= 1U << static_cast<unsigned>(pieces.back().kind);
        continue;
      }
      if (quote != 0) {
        if (c == quote && text_[at_ - 2] != '\\') quote = 0;
      } else if (c == '"' || c == '\'') {
        quote = c;
      } else {
        depth += static_cast<int>(c == '(' || c == '[' || c == '{') -
                 static_cast<int>(c == ')' || c == ']' || c == '}');
      }
      if (pieces.empty() || pieces.back().kind != Kind::Text) pieces.emplace_back();
      // A blank line is dropped, so that every line of a step has its indentation.
      if (c != '\n' || !pieces.back().text.ends_with('\n')) pieces.back().text += c;
    }
    if (in_choice) fail("this `$(` is never closed");
    return pieces;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw TemplateError(first_line_ + static_cast<int>(std::ranges::count(text_.substr(0, at_), '\n')),
                        cause);
  }

  Piece placeholder(std::vector<Piece>& before, bool in_choice) {
    if (text_[at_] == '(') return choice();
    const std::size_t start = at_;
    at_ += text_[at_] == '@' ? 1 : 0;
    while (is_identifier_character(text_[at_])) ++at_;
    const std::string name = text_.substr(start, at_ - start);
    for (int operand = 0; operand < operands_; ++operand) {
      if (name == fmt::format("@{}", operand)) return {.kind = Kind::Operand, .index = operand};
    }
    if (name == "block") return block(before, in_choice, start - 1);
    using Named = std::pair<std::string_view, Kind>;
    constexpr std::array kNames{Named{"a", Kind::First}, Named{"b", Kind::Second}, Named{"out", Kind::Out},
                                Named{"fn", Kind::Function}};
    const auto* found = std::ranges::find(kNames, name, &Named::first);
    if (found == kNames.end())
      fail(fmt::format(
          "`${}` is no placeholder; there are $a, $b, $out, $fn, $block, $(x|y), axes and operands", name));
    return {found->second};
  }

  Piece choice() {
    Piece piece{.kind = Kind::Choice, .index = static_cast<int>(result_.choice_sizes_.size())};
    result_.choice_sizes_.push_back(0);
    while (text_[at_++] != ')') piece.alternatives.push_back(sequence(true));
    result_.choice_sizes_[piece.index] = static_cast<int>(piece.alternatives.size());
    return piece;
  }

  Piece block(std::vector<Piece>& before, bool in_choice, std::size_t start) {
    const std::size_t line_start = text_.rfind('\n', start) + 1;
    const std::string indentation = text_.substr(line_start, start - line_start);
    if (in_choice) fail("`$block` cannot stand inside a `$(...)`");
    if (!trimmed(indentation).empty() || (at_ < text_.size() && text_[at_] != '\n'))
      fail("`$block` must stand on a line of its own");
    if (!before.empty()) before.back().text.resize(before.back().text.size() - indentation.size());
    return {Kind::Block, indentation, result_.blocks_++};
  }

  std::string text_;
  int operands_;
  Template& result_;
  std::size_t at_ = 0;
  int first_line_ = 0;
};

Template::Template(std::string_view text, int operands) {
  pieces_ = Parser(text, operands, *this).sequence(false);
}

namespace {

void add_chosen(const std::vector<Piece>& pieces, const std::vector<int>& choices,
                std::vector<const Piece*>& chosen) {
  for (const Piece& piece : pieces) {
    if (piece.kind == Kind::Choice) {
      add_chosen(piece.alternatives[choices[piece.index]], choices, chosen);
    } else {
      chosen.push_back(&piece);
    }
  }
}

}  // namespace

std::vector<const Piece*> Template::chosen(const std::vector<int>& choices) const {
  std::vector<const Piece*> chosen;
  add_chosen(pieces_, choices, chosen);
  return chosen;
}

bool Template::has(Kind kind, const std::vector<int>& choices) const {
  return may_have(kind) && std::ranges::count(chosen(choices), kind, &Piece::kind) > 0;
}

bool Template::is_with() const {
  std::ptrdiff_t lines = 0;
  for (const Piece& piece : pieces_) lines += std::ranges::count(piece.text, '\n');
  return lines == 1 && pieces_.front().text.starts_with("with ") && pieces_.back().kind == Kind::Block;
}

std::string dedented(std::string_view text) {
  const std::vector<std::string_view> lines = lines_of(text);
  std::size_t common = std::string_view::npos;
  for (const std::string_view line : lines) common = std::min(common, line.find_first_not_of(" \t"));
  std::string result;
  for (const std::string_view line : lines) {
    if (!trimmed(line).empty()) result += line.substr(common, line.find_last_not_of(" \t") + 1 - common);
    if (!result.empty()) result += '\n';
  }
  return result.substr(0, result.find_last_not_of('\n') + 1);
}

std::string indented(std::string_view text, std::string_view indentation) {
  std::string result;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find('\n', start), text.size() - 1) + 1;
    if (text[start] != '\n') result += indentation;
    result += text.substr(start, end - start);
    start = end;
  }
  return result;
}

bool is_identifier_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

bool mentions(std::string_view text, std::string_view word) {
  for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || (!is_identifier_character(text[at - 1]) && text[at - 1] != '.')) &&
        (end == text.size() || !is_identifier_character(text[end])))
      return true;
  }
  return false;
}

}  // namespace leakloop::steps
