#include "properties/loop/parser.h"

#include <fmt/core.h>

#include <algorithm>

#include "properties/loop/expression_parser.h"

namespace leakloop::loop {
namespace {

void check_target(const Expr& target, bool may_unpack) {
  using enum Expr::Kind;
  if (target.kind == Name || target.kind == Attribute || target.kind == Subscript) return;
  const auto starred = [](const Expr& part) { return part.kind == Starred; };
  if (!may_unpack || (target.kind != Tuple && target.kind != List) ||
      std::ranges::count_if(target.parts, starred) > 1) {
    throw Refusal(target.position, "syntax error: this cannot be assigned to or deleted");
  }
  for (const Expr& part : target.parts) check_target(starred(part) ? part.parts[0] : part, true);
}

bool calls(const Expr& expr, std::string_view function) {
  return expr.kind == Expr::Kind::Call && expr.parts[0].is_name(function);
}

class Parser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Block file() {
    Block block;
    while (!at(Token::Kind::End)) statement(block);
    return block;
  }

 private:
  using Kind = Stmt::Kind;

  Stmt begin(Kind kind) { return {.kind = kind, .position = take().position}; }

  void statement(Block& block) {
    if (at("if")) {
      block.push_back(if_statement());
    } else if (at("for")) {
      block.push_back(for_statement());
    } else if (at("with")) {
      block.push_back(with_statement());
    } else if (at("try")) {
      block.push_back(try_statement());
    } else if (at("def")) {
      block.push_back(def_statement());
    } else if (at("class")) {
      block.push_back(class_statement());
    } else {
      simple_line(block);
    }
  }

  Block suite() {
    const Nesting nesting(*this);
    const Position position = peek().position;
    expect(":");
    Block block;
    if (accept(Token::Kind::Newline)) {
      if (!accept(Token::Kind::Indent)) unexpected("an indented block");
      while (!accept(Token::Kind::Dedent)) statement(block);
    } else {
      simple_line(block);
    }
    if (block.empty()) block.push_back({.position = position});  // it held only a docstring
    return block;
  }

  Stmt if_statement() {
    const Nesting nesting(*this);
    Stmt stmt = begin(Kind::If);
    stmt.exprs.push_back(expression());
    stmt.body = suite();
    if (at("elif")) {
      stmt.orelse.push_back(if_statement());
    } else if (accept("else")) {
      stmt.orelse = suite();
    }
    return stmt;
  }

  Stmt for_statement() {
    Stmt stmt = begin(Kind::For);
    stmt.exprs.push_back(expression_list(precedence(Operator::Add)));
    check_target(stmt.exprs[0], true);
    expect("in");
    stmt.exprs.push_back(expression_list());
    stmt.body = suite();
    return stmt;
  }

  Stmt with_statement() {
    Stmt stmt = begin(Kind::With);
    const Nesting nesting(*this);
    for (bool more = true; more; more = accept(",")) {
      nesting.deepen();
      stmt.exprs.push_back(expression());
    }
    if (at("as")) throw Refusal::left_out(peek().position, "'with ... as' is not in the loop language");
    stmt.body = suite();
    return stmt;
  }

  Stmt try_statement() {
    Stmt stmt = begin(Kind::Try);
    stmt.body = suite();
    expect("except");
    if (!accept("RuntimeError"))
      throw Refusal::left_out(peek().position, "only 'except RuntimeError' is in the loop language");
    if (accept("as")) stmt.text = name().text;
    stmt.orelse = suite();
    return stmt;
  }

  Stmt def_statement() {
    Stmt stmt = begin(Kind::Def);
    stmt.exprs.push_back(name());
    expect("(");
    for (Expr& parameter : parameters(")")) stmt.exprs.push_back(std::move(parameter));
    expect(")");
    if (accept("->")) expression();
    stmt.body = suite();
    return stmt;
  }

  Stmt class_statement() {
    Stmt stmt = begin(Kind::Class);
    const auto require = [&](bool found) {
      if (found) return;
      throw Refusal::left_out(stmt.position,
                              "the only classes in the loop language are subclasses of autograd.Function "
                              "with a static forward and backward");
    };
    stmt.exprs.push_back(name());
    require(accept("("));
    stmt.exprs.push_back(expression());
    require(accept(")") && accept(":") && accept(Token::Kind::Newline) && accept(Token::Kind::Indent));
    while (!accept(Token::Kind::Dedent)) {
      if (accept(Token::Kind::String) && accept(Token::Kind::Newline)) continue;
      require(accept("@") && accept("staticmethod") && accept(Token::Kind::Newline) && at("def"));
      stmt.body.push_back(def_statement());
      require(stmt.body.back().exprs[0].is_name("forward") || stmt.body.back().exprs[0].is_name("backward"));
    }
    require(!stmt.body.empty());
    return stmt;
  }

  void simple_line(Block& block) {
    for (bool more = true; more; more = accept(";") && !at(Token::Kind::Newline)) {
      if (at("import") || at("from")) {
        imports(block);
        continue;
      }
      Stmt stmt = simple_statement();
      const bool is_docstring = stmt.kind == Kind::Expression && stmt.exprs[0].kind == Expr::Kind::String;
      if (!is_docstring) block.push_back(std::move(stmt));
    }
    if (!accept(Token::Kind::Newline)) unexpected("the end of the line");
  }

  std::string dotted_name() {
    std::string path = name().text;
    while (accept(".")) path += "." + name().text;
    return path;
  }

  /// Gives one statement for each name.
  void imports(Block& block) {
    Stmt first = begin(at("from") ? Kind::ImportFrom : Kind::Import);
    const bool from = first.kind == Kind::ImportFrom;
    if (from) {
      first.text = dotted_name() + ".";
      expect("import");
    }
    const bool parenthesised = from && accept("(");
    for (bool more = true; more; more = accept(",") && !(parenthesised && at(")"))) {
      Stmt& stmt = block.emplace_back(first);
      stmt.text += from ? name().text : dotted_name();
      if (accept("as")) stmt.exprs.push_back(name());
    }
    if (parenthesised) expect(")");
  }

  Stmt simple_statement() {
    if (at("pass")) return begin(Kind::Pass);
    if (at("return") || at("raise")) {
      Stmt stmt = begin(at("return") ? Kind::Return : Kind::Raise);
      if (at_expression()) stmt.exprs.push_back(expression_list());
      if (stmt.kind == Kind::Raise && (stmt.exprs.empty() || !(stmt.exprs[0].is_name("RuntimeError") ||
                                                               calls(stmt.exprs[0], "RuntimeError")))) {
        throw Refusal::left_out(stmt.position, "only 'raise RuntimeError' is in the loop language");
      }
      return stmt;
    }
    if (at("del") || at("global")) {
      Stmt stmt = begin(at("del") ? Kind::Del : Kind::Global);
      for (bool more = true; more; more = accept(",") && at_expression()) {
        stmt.exprs.push_back(stmt.kind == Kind::Del ? expression() : name());
        check_target(stmt.exprs.back(), false);
      }
      return stmt;
    }
    return assignment_or_expression();
  }

  Stmt assignment_or_expression() {
    Stmt stmt{.kind = Kind::Expression, .position = peek().position};
    stmt.exprs.reserve(2);
    stmt.exprs.push_back(expression_list());
    if (stmt.exprs[0].kind == Expr::Kind::Name && accept(":")) {  // an annotation
      expression();
      if (!at("=")) unexpected("'='");
    }
    while (accept("=")) {
      stmt.kind = Kind::Assign;
      check_target(stmt.exprs.back(), true);
      stmt.exprs.push_back(expression_list());
    }
    if (stmt.kind == Kind::Assign || !peek().text.ends_with('=')) return stmt;
    const std::string_view symbol = peek().text.substr(0, peek().text.size() - 1);
    using enum Operator;
    for (const Operator op : {Add, Sub, Mul, Div, FloorDiv, Mod, MatMul, Pow}) {
      if (symbol != spelling(op)) continue;
      take();
      check_target(stmt.exprs[0], false);
      stmt.kind = Kind::Update;
      stmt.op = op;
      stmt.exprs.push_back(expression_list());
    }
    return stmt;
  }
};

bool is_range_loop(const Stmt& stmt) {
  return stmt.kind == Stmt::Kind::For && stmt.exprs[0].kind == Expr::Kind::Name &&
         calls(stmt.exprs[1], "range");
}

}  // namespace

Block parse_block(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    throw Refusal({1, 1}, fmt::format("the file is too large: the limit is {} MiB", kMaxSourceBytes >> 20U));
  }
  return Parser(source).file();
}

Expr parse_expression(std::string_view source) { return ExpressionParser(source).expression_list(); }

Loop parse(std::string_view source) {
  Block block = parse_block(source);
  if (block.empty()) throw Refusal({1, 1}, "the file is empty: expected a top-level `for NAME in range(N):`");
  const auto main = std::ranges::find_if(block, is_range_loop);
  if (main == block.end()) {
    throw Refusal::left_out(block.back().position,
                            "there is no loop: expected a top-level `for NAME in range(N):`");
  }
  for (auto after = main + 1; after != block.end(); ++after) {
    if (after->kind == Stmt::Kind::Expression && calls(after->exprs[0], "print")) continue;
    throw Refusal::left_out(
        after->position,
        fmt::format("{} after the loop of line {}, which is taken to run for ever",
                    is_range_loop(*after) ? "a second top-level loop" : "a statement", main->position.line));
  }
  block.erase(main + 1, block.end());
  return {std::move(block)};
}

}  // namespace leakloop::loop
