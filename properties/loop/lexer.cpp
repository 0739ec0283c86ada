#include "properties/loop/lexer.h"

#include <fmt/core.h>

#include <algorithm>

namespace leakloop::loop {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_line_end(char c) { return c == '\n' || c == '\r'; }
bool is_quote(char c) { return c == '"' || c == '\''; }

/// The length of the UTF-8 letter that `text` begins with, or zero. Names may use the alphabets from Latin-1
/// to Arabic and the East Asian scripts, which leaves out the spaces, quotes and dashes of word processors.
std::size_t foreign_letter(std::string_view text) {
  const auto byte = [&](std::size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0U; };
  const auto continues = [&](std::size_t i) { return (byte(i) & 0xc0U) == 0x80; };
  if (text.starts_with("×") || text.starts_with("÷") || text.starts_with("\u3000")) return 0;
  if (byte(0) >= 0xc3 && byte(0) <= 0xda && continues(1)) return 2;
  return byte(0) >= 0xe3 && byte(0) <= 0xed && continues(1) && continues(2) ? 3 : 0;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) { tokens_.reserve(source.size() / 2 + 4); }

  std::vector<Token> run() && {
    refuse_binary();
    if (source_.starts_with("\xef\xbb\xbf")) at_ = line_start_ = 3;
    while (at_ < source_.size()) logical_line();
    for (std::size_t i = 1; i < indents_.size(); ++i) add(Token::Kind::Dedent, at_, here());
    add(Token::Kind::End, at_, here());
    return std::move(tokens_);
  }

  std::vector<Comment>* comments = nullptr;  ///< collects them, if it is set

 private:
  /// Measured with tabs of 8 and of 1. Python refuses indentation on which the two disagree.
  struct Indent {
    int wide = 0;
    int narrow = 0;
  };

  char peek(std::size_t ahead = 0) const {
    return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0';
  }
  Position here() const { return {line_, static_cast<int>(at_ - line_start_) + 1}; }
  void add(Token::Kind kind, std::size_t start, Position position) {
    tokens_.push_back({kind, source_.substr(start, at_ - start), position});
  }

  void refuse_binary() const {
    if (source_.starts_with("\xff\xfe") || source_.starts_with("\xfe\xff")) {
      throw Refusal({1, 1}, "the file is UTF-16, which Python does not read; save it as UTF-8");
    }
    const std::size_t null = source_.find('\0');
    if (null == std::string_view::npos) return;
    const auto line = static_cast<int>(std::ranges::count(source_.substr(0, null), '\n')) + 1;
    throw Refusal({line, 1}, "this is a binary file, not Python source: it has a null byte");
  }

  void next_line() {
    at_ += peek() == '\r' && peek(1) == '\n' ? 2 : 1;
    line_start_ = at_;
    ++line_;
  }

  void skip_comment() {
    if (peek() != '#') return;
    const std::size_t start = at_ + 1;
    while (peek() != '\0' && !is_line_end(peek())) ++at_;
    if (comments != nullptr) comments->push_back({source_.substr(start, at_ - start), line_});
  }

  void logical_line() {
    Indent indent;
    for (; peek() == ' ' || peek() == '\t' || peek() == '\f'; ++at_) {
      indent.wide = peek() == '\t' ? (indent.wide / 8 + 1) * 8 : indent.wide + 1;
      ++indent.narrow;
      if (peek() == '\f') indent = {};
    }
    skip_comment();
    if (peek() != '\0' && !is_line_end(peek())) {
      change_indent(indent);
      while (peek() != '\0' && (!is_line_end(peek()) || !open_.empty())) token();
      if (!open_.empty())
        throw Refusal(open_.back().position, fmt::format("'{}' is never closed", open_.back().text));
      add(Token::Kind::Newline, at_, here());
    }
    if (peek() != '\0') next_line();
  }

  void change_indent(Indent indent) {
    const bool deeper = indent.wide > indents_.back().wide;
    while (indent.wide < indents_.back().wide) {
      indents_.pop_back();
      add(Token::Kind::Dedent, at_, here());
    }
    if (!deeper && indent.wide != indents_.back().wide) {
      throw Refusal(here(), "this indentation matches no outer block");
    }
    if (deeper ? indent.narrow <= indents_.back().narrow : indent.narrow != indents_.back().narrow) {
      throw Refusal(here(), "the indentation mixes tabs and spaces inconsistently");
    }
    if (!deeper) return;
    indents_.push_back(indent);
    add(Token::Kind::Indent, at_, here());
  }

  void token() {
    const char c = peek();
    if (c == ' ' || c == '\t' || c == '\f') {
      ++at_;
    } else if (c == '#') {
      skip_comment();
    } else if (is_line_end(c) || (c == '\\' && is_line_end(peek(1)))) {
      if (c == '\\') ++at_;
      next_line();
    } else if (is_digit(c) || (c == '.' && is_digit(peek(1)))) {
      number();
    } else if (is_letter(c) || is_quote(c) || foreign_letter(source_.substr(at_)) > 0) {
      word_or_string();
    } else {
      symbol();
    }
  }

  void number() {
    const std::size_t start = at_;
    const Position position = here();
    while (is_digit(peek()) || is_letter(peek()) || peek() == '.') {
      at_ += (peek() == 'e' || peek() == 'E') && (peek(1) == '-' || peek(1) == '+') ? 2 : 1;
    }
    add(Token::Kind::Number, start, position);
  }

  void word_or_string() {
    const std::size_t start = at_;
    const Position position = here();
    for (std::size_t length = 1; length > 0; at_ += length) {
      length = is_letter(peek()) || is_digit(peek()) ? 1 : 0;
      if (peek() < 0 || peek() > '~') length = foreign_letter(source_.substr(at_));
    }
    const std::string_view word = source_.substr(start, at_ - start);
    const bool is_prefix = word.size() <= 2 && word.find_first_not_of("rRfFbBuU") == std::string_view::npos;
    const bool is_string = is_prefix && is_quote(peek());
    if (is_string) skip_string(position);
    add(is_string ? Token::Kind::String : Token::Kind::Word, start, position);
  }

  void skip_string(Position position) {
    const bool triple = peek(1) == peek() && peek(2) == peek();
    const std::string_view quotes = source_.substr(at_, triple ? 3 : 1);
    at_ += quotes.size();
    while (!source_.substr(at_).starts_with(quotes)) {
      const bool escaped = peek() == '\\';
      if (escaped) ++at_;
      if (peek() == '\0' || (is_line_end(peek()) && !triple && !escaped)) {
        throw Refusal(position, "this string is never closed");
      }
      if (is_line_end(peek())) {
        next_line();
      } else {
        ++at_;
      }
    }
    at_ += quotes.size();
  }

  void symbol() {
    const std::size_t start = at_;
    const Position position = here();
    const char c = peek();
    const auto among = [c](std::string_view set) { return std::ranges::find(set, c) != set.end(); };
    if (!among("()[]{},:;.+-*/%@<>=!&|^~")) {
      throw Refusal(position,
                    c > ' ' && c <= '~'
                        ? fmt::format("unexpected character '{}'", c)
                        : fmt::format("unexpected byte 0x{:02x}: a binary file, or a character that "
                                      "Python allows only in strings and comments",
                                      static_cast<unsigned char>(c)));
    }
    ++at_;
    if (c == '.' && peek() == '.' && peek(1) == '.') at_ += 2;
    if ((peek() == c && among("*/<>")) || (c == '-' && peek() == '>')) ++at_;
    if (peek() == '=' && among("+-*/%@<>=!&|^")) ++at_;
    add(Token::Kind::Symbol, start, position);
    if (among("([{")) open_.push_back(tokens_.back());
    if (!among(")]}")) return;
    if (open_.empty()) throw Refusal(position, fmt::format("'{}' closes nothing", c));
    open_.pop_back();
  }

  std::string_view source_;
  std::size_t at_ = 0;
  std::size_t line_start_ = 0;
  int line_ = 1;
  std::vector<Indent> indents_{Indent{0, 0}};
  std::vector<Token> open_;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) { return Lexer(source).run(); }

std::vector<Comment> comments_of(std::string_view source) {
  std::vector<Comment> comments;
  Lexer lexer(source);
  lexer.comments = &comments;
  try {
    std::move(lexer).run();
  } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): the parser reports it
  }
  return comments;
}

}  // namespace leakloop::loop
