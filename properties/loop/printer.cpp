#include "properties/loop/printer.h"

#include <algorithm>
#include <span>

namespace leakloop::loop {
namespace {

constexpr int kAtom = 9;

int binding_power(const Expr& expr) {
  using enum Expr::Kind;
  if (expr.kind == Unary || expr.kind == Binary) return precedence(expr.op);
  return expr.kind == Conditional || expr.kind == Lambda ? 0 : kAtom;
}

class Printer {
 public:
  std::string text;

  /// In parentheses if it binds less tightly than `minimum`.
  void expression(const Expr& expr, int minimum = 0) {
    const bool parenthesised = binding_power(expr) < minimum;
    if (parenthesised) text += '(';
    bare(expr);
    if (parenthesised) text += ')';
  }

  void statement(const Stmt& stmt, int depth) {
    indent(depth);
    if (stmt.is_compound()) {
      compound(stmt, depth);
    } else {
      simple(stmt);
      text += '\n';
    }
  }

 private:
  void indent(int depth) { text.append(4 * static_cast<std::size_t>(depth), ' '); }

  void list(std::span<const Expr> exprs) {
    for (const Expr& expr : exprs) {
      if (&expr != exprs.data()) text += ", ";
      expression(expr);
    }
  }

  /// Where a tuple needs no parentheses.
  void outermost(const Expr& expr) {
    if (expr.kind == Expr::Kind::Tuple && expr.parts.size() > 1) {
      list(expr.parts);
    } else {
      expression(expr);
    }
  }

  void bare(const Expr& expr) {
    using enum Expr::Kind;
    const std::span parts(expr.parts);
    switch (expr.kind) {
      case Absent: break;
      case None: text += "None"; break;
      case Ellipsis: text += "..."; break;
      case Bool: text += expr.integer != 0 ? "True" : "False"; break;
      case Int: text += std::to_string(expr.integer); break;
      case Float:
      case Name: text += expr.text; break;
      case String: string(expr); break;
      case Dict:
        enclosed_pairs(parts);
        text += '}';
        break;
      case Comprehension: comprehension(expr); break;
      case ForClause:
        text += " for ";
        outermost(parts[0]);
        text += " in ";
        expression(parts[1], 1);
        break;
      case IfClause:
        text += " if ";
        expression(parts[0], 1);
        break;
      case Keyword:
      case Parameter:
        text += parts.empty() ? expr.text : expr.text + '=';
        list(parts);
        break;
      case Tuple: enclosed("(", parts, parts.size() == 1 ? ",)" : ")"); break;
      case List: enclosed("[", parts, "]"); break;
      case Starred:
        text += '*';
        expression(parts[0], precedence(Operator::Add));
        break;
      case Attribute:
        expression(parts[0], parts[0].kind == Int || parts[0].kind == Float ? kAtom + 1 : kAtom);
        text += '.' + expr.text;
        break;
      case Subscript: subscript(parts[0], parts[1]); break;
      case Slice: slice(parts); break;
      case Call:
        expression(parts[0], kAtom);
        if (parts.size() == 2 && parts[1].kind == Comprehension && parts[1].text == "(") {
          comprehension(parts[1]);
        } else {
          enclosed("(", parts.subspan(1), ")");
        }
        break;
      case Unary:
      case Binary: operation(expr); break;
      case Conditional:
        expression(parts[0], 1);
        text += " if ";
        expression(parts[1], 1);
        enclosed(" else ", parts.last(1), "");
        break;
      case Lambda:
        enclosed(parts.size() > 1 ? "lambda " : "lambda", parts.first(parts.size() - 1), ": ");
        expression(parts.back());
        break;
    }
  }

  void enclosed(std::string_view before, std::span<const Expr> exprs, std::string_view after) {
    text += before;
    list(exprs);
    text += after;
  }

  void string(const Expr& expr) {
    auto field = expr.parts.begin();
    for (const char c : expr.text) {
      if (c != Expr::kField) {
        text += c;
      } else if (field != expr.parts.end()) {
        const std::size_t start = text.size();
        expression(*field++, 1);
        if (text[start] == '{') text.insert(start, 1, ' ');  // Two braces would be an escape.
      }
    }
  }

  /// Leaves the brace open.
  void enclosed_pairs(std::span<const Expr> exprs) {
    text += '{';
    for (std::size_t i = 0; i < exprs.size(); ++i) {
      if (i > 0) text += i % 2 == 1 ? ": " : ", ";
      expression(exprs[i]);
    }
  }

  void comprehension(const Expr& expr) {
    if (expr.text == "{") {
      enclosed_pairs(expr.parts[0].parts);
    } else {
      enclosed(expr.text, std::span(expr.parts).first(1), "");
    }
    for (const Expr& clause : std::span(expr.parts).subspan(1)) bare(clause);
    text += expr.text == "{" ? '}' : (expr.text == "[" ? ']' : ')');
  }

  void subscript(const Expr& subject, const Expr& index) {
    expression(subject, kAtom);
    const bool has_star =
        std::ranges::any_of(index.parts, [](const Expr& e) { return e.kind == Expr::Kind::Starred; });
    if (index.kind == Expr::Kind::Tuple && !index.parts.empty() && !has_star) {
      enclosed("[", index.parts, index.parts.size() == 1 ? ",]" : "]");
    } else {
      enclosed("[", {&index, 1}, "]");
    }
  }

  void slice(std::span<const Expr> bounds) {
    expression(bounds[0], 1);
    text += ':';
    expression(bounds[1], 1);
    if (bounds[2].kind != Expr::Kind::Absent) text += ':';
    expression(bounds[2], 1);
  }

  void operation(const Expr& expr) {
    const int power = precedence(expr.op);
    if (expr.kind == Expr::Kind::Unary) {
      text += expr.op == Operator::Not ? "not " : spelling(expr.op);
      expression(expr.parts[0], power);
      return;
    }
    const bool is_power = expr.op == Operator::Pow;
    expression(expr.parts[0], is_power || is_comparison(expr.op) ? power + 1 : power);
    text += ' ' + std::string(spelling(expr.op)) + ' ';
    expression(expr.parts[1], is_power ? precedence(Operator::Neg) : power + 1);
  }

  void simple(const Stmt& stmt) {
    using enum Stmt::Kind;
    const std::size_t dot = stmt.text.rfind('.');
    switch (stmt.kind) {
      case Pass: text += "pass"; return;
      case Break: text += "break"; return;
      case Continue: text += "continue"; return;
      case Del: enclosed("del ", stmt.exprs, ""); return;
      case Global: enclosed("global ", stmt.exprs, ""); return;
      case Import: text += "import " + stmt.text; break;
      case ImportFrom:
        text += "from " + stmt.text.substr(0, dot) + " import " + stmt.text.substr(dot + 1);
        break;
      case Return: text += stmt.exprs.empty() ? "return" : "return "; break;
      case Raise: text += "raise "; break;
      default: break;
    }
    for (const Expr& expr : stmt.exprs) {
      if (stmt.is_import()) text += " as ";
      if (&expr != stmt.exprs.data())
        text += stmt.kind == Update ? ' ' + std::string(spelling(stmt.op)) + "= " : " = ";
      outermost(expr);
    }
  }

  void suite(const Block& block, int depth, bool in_class = false) {
    text += ":\n";
    if (block.empty()) statement({}, depth + 1);
    for (const Stmt& stmt : block) {
      if (in_class && stmt.text != Stmt::kMethod) {
        indent(depth + 1);
        text += "@staticmethod\n";
      }
      statement(stmt, depth + 1);
    }
  }

  void compound(const Stmt& stmt, int depth) {
    using enum Stmt::Kind;
    const std::span exprs(stmt.exprs);
    if (stmt.kind == If || stmt.kind == With) enclosed(stmt.kind == If ? "if " : "with ", exprs, "");
    if (stmt.kind == Try) text += "try";
    if (stmt.kind == For) {
      text += "for ";
      outermost(exprs[0]);
      enclosed(" in ", exprs.last(1), "");
    }
    if (stmt.kind == Def || stmt.kind == Class) {
      enclosed((stmt.kind == Def ? "def " : "class ") + exprs[0].text + '(', exprs.subspan(1), ")");
    }
    suite(stmt.body, depth, stmt.kind == Class);
    if (stmt.orelse.empty() && stmt.kind != Try) return;

    indent(depth);
    if (stmt.kind == If && stmt.orelse.size() == 1 && stmt.orelse[0].kind == If) {
      text += "el";
      compound(stmt.orelse[0], depth);
      return;
    }
    text += stmt.kind == If ? "else" : "except RuntimeError";
    if (!stmt.text.empty()) text += " as " + stmt.text;
    suite(stmt.orelse, depth);
  }
};

}  // namespace

std::string print(const Loop& loop) {
  const auto stands_apart = [](const Stmt& stmt) {
    return stmt.kind == Stmt::Kind::Def || stmt.kind == Stmt::Kind::Class;
  };
  Printer printer;
  const Stmt* previous = nullptr;
  for (const Stmt& stmt : loop.statements) {
    if (previous != nullptr &&
        (previous->is_import() != stmt.is_import() || stands_apart(*previous) || stands_apart(stmt))) {
      printer.text += '\n';
    }
    printer.statement(stmt, 0);
    previous = &stmt;
  }
  return printer.text;
}

std::string print(const Stmt& stmt) {
  Printer printer;
  printer.statement(stmt, 0);
  printer.text.pop_back();
  return printer.text;
}

std::string print(const Expr& expr) {
  Printer printer;
  printer.expression(expr);
  return printer.text;
}

}  // namespace leakloop::loop
