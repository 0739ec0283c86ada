#include "properties/loop/walk.h"

#include <algorithm>
#include <span>

namespace leakloop::loop {
namespace {

void add_places(Block& block, const Stmt* main, std::vector<Place>& found) {
  for (std::size_t i = 0; i < block.size(); ++i) {
    if (!block[i].is_import() && &block[i] != main) found.push_back({&block, i});
    add_places(block[i].body, main, found);
    add_places(block[i].orelse, main, found);
  }
}

/// How many of a statement's leading expressions are written to or declared, rather than read.
std::size_t target_count(const Stmt& stmt) {
  switch (stmt.kind) {
    case Stmt::Kind::Assign: return stmt.exprs.size() - 1;
    case Stmt::Kind::Del: return stmt.exprs.size();
    case Stmt::Kind::Update:
    case Stmt::Kind::For:
    case Stmt::Kind::Def:
    case Stmt::Kind::Class: return 1;
    default: return 0;
  }
}

/// The clauses of a comprehension, their targets and the pair of a dict's are syntax, and have no value.
void add_operands(Expr& expr, std::vector<Expr*>& found, bool is_syntax = false) {
  if (!is_syntax) found.push_back(&expr);
  const bool has_pair = expr.kind == Expr::Kind::Comprehension && expr.text == "{";
  for (std::size_t i = expr.kind == Expr::Kind::ForClause ? 1 : 0; i < expr.parts.size(); ++i)
    add_operands(expr.parts[i], found, expr.parts[i].is_clause() || (has_pair && i == 0));
}

}  // namespace

void add_target_names(const Expr& target, Names& names) {
  if (target.kind == Expr::Kind::Name) names.insert(target.text);
  if (target.kind == Expr::Kind::Tuple || target.kind == Expr::Kind::List ||
      target.kind == Expr::Kind::Starred) {
    for (const Expr& part : target.parts) add_target_names(part, names);
  }
}

void Place::replace(Block statements) const {
  block->insert(block->erase(iterator()), std::make_move_iterator(statements.begin()),
                std::make_move_iterator(statements.end()));
}

std::vector<Place> places(Loop& loop) {
  std::vector<Place> found;
  add_places(loop.statements, &loop.statements.back(), found);
  return found;
}

std::vector<Expr*> operands(Loop& loop) {
  std::vector<Expr*> found;
  for (const Place& place : places(loop)) {
    if (place->kind == Stmt::Kind::Global || place->kind == Stmt::Kind::Class) continue;
    for (std::size_t i = 0; i < place->exprs.size(); ++i) {
      Expr& expr = place->exprs[i];
      if (i >= target_count(*place)) {
        add_operands(expr, found);
      } else if (expr.kind == Expr::Kind::Attribute || expr.kind == Expr::Kind::Subscript) {
        for (Expr& part : expr.parts) add_operands(part, found);
      }
    }
  }
  return found;
}

void add_bound_names(const Stmt& stmt, Names& names) {
  for (const Expr& target : std::span(stmt.exprs).first(target_count(stmt))) add_target_names(target, names);
}

std::string imported_name(const Stmt& import) {
  if (!import.exprs.empty()) return import.exprs[0].text;
  const std::string& path = import.text;
  return import.kind == Stmt::Kind::Import ? path.substr(0, path.find('.'))
                                           : path.substr(path.rfind('.') + 1);
}

bool mentions(const Stmt& stmt, std::string_view name) {
  bool found = false;
  const std::span single(&stmt, 1);
  for_each_expression(single, [&](const Expr& expr) { found |= expr.is_name(name); });
  return found;
}

int count_statements(const Loop& loop) {
  int count = 0;
  for_each_statement(loop.statements, [&](const Stmt& stmt) {
    count += static_cast<int>(!stmt.is_compound() && !stmt.is_import());
  });
  return count;
}

}  // namespace leakloop::loop
