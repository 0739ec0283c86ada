#pragma once

#include <optional>

#include "properties/loop/lexer.h"

namespace leakloop::loop {

/// A cursor over tokens that can read expressions. The statement parser builds on it.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view source) : source_(source), tokens_(tokenize(source)) {}

  Expr expression();
  /// One expression, or several with commas between them as a tuple. Only operators that bind at least as
  /// tightly as `minimum` are read.
  Expr expression_list(int minimum = 0);

 protected:
  /// Counts levels of the tree being built, so that nothing that walks it can overflow the stack.
  class Nesting {
   public:
    explicit Nesting(ExpressionParser& parser) : parser_(parser), before_(parser.depth_) { deepen(); }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { parser_.depth_ = before_; }
    void deepen() const;

   private:
    ExpressionParser& parser_;
    int before_;
  };

  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  const Token& take() { return tokens_[at_ + 1 < tokens_.size() ? at_++ : at_]; }
  bool at(std::string_view text) const { return peek().text == text; }
  bool at(Token::Kind kind) const { return peek().kind == kind; }
  template <class What>
  bool accept(What what) {
    if (!at(what)) return false;
    take();
    return true;
  }
  void expect(std::string_view text);
  [[noreturn]] void unexpected(std::string_view wanted) const;

  /// The offsets in the source at which the next token begins, and at which the last that has any text ends.
  std::uint32_t next_offset() const {
    return static_cast<std::uint32_t>(peek().text.data() - source_.data());
  }
  std::uint32_t end_offset() const;

  Expr name();
  /// What a `for` binds.
  Expr loop_target();
  static void check_target(const Expr& target, bool may_unpack);
  /// Up to, but not including, `closer`.
  std::vector<Expr> parameters(std::string_view closer);
  bool at_expression() const;

 private:
  Expr node(Expr::Kind kind) const { return {.kind = kind, .position = peek().position}; }
  Expr element(int minimum = 0);
  Expr operation(int minimum);
  std::optional<Operator> binary_operator() const;
  Expr prefixed(int minimum);
  Expr postfixed();
  void arguments(Expr& call);
  Expr subscript();
  Expr slice_or_index();
  Expr atom();
  Expr bracketed(Expr::Kind kind, std::string_view closer);
  Expr braced();
  /// The clauses that follow `element`.
  Expr comprehension(Expr element, std::string_view opener);
  Expr strings();
  void read_fields(std::string_view literal, Expr& string) const;
  Expr number();

  std::string_view source_;
  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace leakloop::loop
