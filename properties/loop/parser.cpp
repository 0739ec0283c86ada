#include "properties/loop/parser.h"

#include <fmt/core.h>

#include <algorithm>

#include "properties/loop/expression_parser.h"
#include "properties/loop/main_loop.h"
#include "properties/loop/walk.h"

namespace leakloop::loop {
namespace {

bool calls(const Expr& expr, std::string_view function) {
  return expr.kind == Expr::Kind::Call && expr.parts[0].is_name(function);
}

/// Gives `super()` the arguments that Python finds for it.
void spell_out_super(Stmt& method, const Expr& class_name) {
  if (method.exprs.size() < 2) return;
  for_each_expression(method.body, [&](Expr& expr) {
    if (!calls(expr, "super") || expr.parts.size() > 1) return;
    for (const std::string& name : {class_name.text, method.exprs[1].text})
      expr.parts.push_back({.kind = Expr::Kind::Name, .position = expr.position, .text = name});
  });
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

  Stmt begin(Kind kind) {
    const Span span{next_offset()};
    return {.kind = kind, .position = take().position, .span = span};
  }

  void statement(Block& block) {
    if (at("if")) {
      block.push_back(if_statement());
    } else if (at("for")) {
      block.push_back(for_statement());
    } else if (at("while")) {
      block.push_back(while_statement());
    } else if (at("with")) {
      block.push_back(with_statement());
    } else if (at("try")) {
      block.push_back(try_statement());
    } else if (at("def") || at("@")) {
      block.push_back(decorated_def(false));
    } else if (at("class")) {
      block.push_back(class_statement());
    } else {
      return simple_line(block);
    }
    block.back().span.end = end_offset();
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
    stmt.exprs.push_back(loop_target());
    stmt.exprs.push_back(expression_list());
    stmt.body = suite();
    return stmt;
  }

  /// The loop is taken to run for ever, so `while True` is the same as a `for`.
  Stmt while_statement() {
    Stmt stmt = begin(Kind::For);
    const Expr condition = expression();
    if (condition.integer == 0 || (condition.kind != Expr::Kind::Bool && condition.kind != Expr::Kind::Int))
      throw Refusal::left_out(stmt.position, "'while' is in the loop language only as `while True`");
    stmt.text = Stmt::kWhileTrue;
    stmt.exprs = parse_expression("_iteration, range(100)").parts;
    for (Expr& expr : stmt.exprs) for_each_part(expr, [&](Expr& part) { part.position = stmt.position; });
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

  /// The decorators of the language are context managers, so each becomes a `with` around the body.
  Stmt decorated_def(bool in_class) {
    bool is_static = false;
    Block guards;
    for (const Nesting nesting(*this); accept("@"); nesting.deepen()) {
      Expr decorator = expression();
      if (!accept(Token::Kind::Newline)) unexpected("the end of the line");
      if (in_class && decorator.is_name("staticmethod")) {
        is_static = true;
        continue;
      }
      if (decorator.kind != Expr::Kind::Call)
        decorator = {.kind = Expr::Kind::Call, .position = decorator.position, .parts = {decorator}};
      guards.push_back(
          {.kind = Kind::With, .position = decorator.position, .exprs = {decorator}, .is_decorator = true});
    }
    if (!at("def"))
      throw Refusal::left_out(peek().position, "in the loop language, only a function has decorators");
    Stmt def = def_statement();
    if (in_class && !is_static) def.text = Stmt::kMethod;
    for (; !guards.empty(); guards.pop_back()) {
      guards.back().body = std::move(def.body);
      def.body = {std::move(guards.back())};
    }
    return def;
  }

  Stmt class_statement() {
    Stmt stmt = begin(Kind::Class);
    stmt.exprs.push_back(name());
    if (!accept("(") || at(")")) throw Refusal::left_out(stmt.position, std::string(kClassRule));
    stmt.exprs.push_back(expression());
    if (!accept(")")) throw Refusal::left_out(peek().position, "in the loop language, a class has one base");
    expect(":");
    if (!accept(Token::Kind::Newline) || !accept(Token::Kind::Indent)) unexpected("an indented block");
    while (!accept(Token::Kind::Dedent)) {
      if ((accept(Token::Kind::String) || accept("pass")) && accept(Token::Kind::Newline)) continue;
      if (!at("@") && !at("def"))
        throw Refusal::left_out(peek().position, "in the loop language, a class has only methods");
      spell_out_super(stmt.body.emplace_back(decorated_def(true)), stmt.exprs[0]);
    }
    return stmt;
  }

  void simple_line(Block& block) {
    for (bool more = true; more; more = accept(";") && !at(Token::Kind::Newline)) {
      if (at("import") || at("from")) {
        imports(block);
        continue;
      }
      const std::uint32_t start = next_offset();
      Stmt stmt = simple_statement();
      stmt.span = {start, end_offset()};
      const bool is_docstring = stmt.kind == Kind::Expression && stmt.exprs[0].kind == Expr::Kind::String &&
                                stmt.exprs[0].parts.empty();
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
      while (at(".") || at("...")) first.text += take().text;
      if (!at("import")) first.text += dotted_name() + ".";
      expect("import");
      if (at("*")) throw Refusal::left_out(peek().position, "'import *' is not in the loop language");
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
    if (at("break")) return begin(Kind::Break);
    if (at("continue")) return begin(Kind::Continue);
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
    if (accept(":")) {  // an annotation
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

}  // namespace

Block parse_block(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    throw Refusal({1, 1}, fmt::format("the file is too large: the limit is {} MiB", kMaxSourceBytes >> 20U));
  }
  return Parser(source).file();
}

Expr parse_expression(std::string_view source) { return ExpressionParser(source).expression_list(); }

Loop parse(std::string_view source) { return around_main_loop(parse_block(source)); }

}  // namespace leakloop::loop
