#include "properties/loop/edit.h"

#include <algorithm>
#include <span>

#include "properties/loop/library/library.h"

namespace leakloop::loop {
namespace {

bool is_method(const Stmt& stmt) {
  return stmt.kind == Stmt::Kind::Def && (stmt.text == Stmt::kMethod || stmt.exprs[0].is_name("forward") ||
                                          stmt.exprs[0].is_name("backward"));
}

void fill_empty_blocks(Block& block) {
  for (Stmt& stmt : block) {
    fill_empty_blocks(stmt.body);
    fill_empty_blocks(stmt.orelse);
    if (stmt.body.empty() && stmt.is_compound()) stmt.body.emplace_back();
    if (stmt.orelse.empty() && stmt.kind == Stmt::Kind::Try) stmt.orelse.emplace_back();
  }
  std::erase_if(block, [](const Stmt& stmt) {
    return stmt.kind == Stmt::Kind::Class &&
           std::ranges::count(stmt.body, Stmt::Kind::Def, &Stmt::kind) != std::ssize(stmt.body);
  });
}

bool remove_readers(Block& block, const Names& defined, const Stmt* main) {
  bool removed = false;
  for (Stmt& stmt : block) {
    removed |= remove_readers(stmt.body, defined, main);
    removed |= remove_readers(stmt.orelse, defined, main);
  }
  const auto reads_undefined = [&](const Stmt& stmt) {
    if (&stmt == main || is_method(stmt) || stmt.kind == Stmt::Kind::Raise) return false;
    bool found = false;
    for (const Expr& expr : stmt.exprs) {
      for_each_part(expr, [&](const Expr& part) {
        found |= part.kind == Expr::Kind::Name && !defined.contains(part.text) &&
                 library().find("builtins." + part.text) == nullptr;
      });
    }
    return found;
  };
  return std::erase_if(block, reads_undefined) > 0 || removed;
}

/// A name that is only ever updated or deleted has no value to begin with.
Names defined_names(const Loop& loop) {
  Names names;
  for_each_statement(loop.statements, [&](const Stmt& stmt) {
    if (stmt.is_import()) names.insert(imported_name(stmt));
    if (stmt.kind == Stmt::Kind::Try) names.insert(stmt.text);
    if (stmt.kind != Stmt::Kind::Update && stmt.kind != Stmt::Kind::Del) add_bound_names(stmt, names);
  });
  for_each_expression(loop.statements, [&](const Expr& expr) {
    if (expr.kind == Expr::Kind::Parameter) names.insert(expr.text);
    if (expr.kind == Expr::Kind::ForClause) add_target_names(expr.parts[0], names);
  });
  return names;
}

}  // namespace

void remove_dependents(Loop& loop) {
  for (bool removed = true; removed;) {
    fill_empty_blocks(loop.statements);
    removed = remove_readers(loop.statements, defined_names(loop), &loop.statements.back());
  }
}

void remove_unused_imports(Loop& loop) {
  Names used;
  for_each_statement(loop.statements, [&](const Stmt& stmt) {
    if (stmt.is_import()) return;
    for (const Expr& expr : stmt.exprs) {
      for_each_part(expr, [&](const Expr& part) {
        if (part.kind == Expr::Kind::Name) used.insert(part.text);
      });
    }
  });
  std::erase_if(loop.statements,
                [&](const Stmt& stmt) { return stmt.is_import() && !used.contains(imported_name(stmt)); });
}

void catch_errors(const Place& place) {
  Stmt guard{.kind = Stmt::Kind::Try};
  guard.body.push_back(std::move(*place));
  guard.orelse.emplace_back();
  *place = std::move(guard);
}

void rename(Block& block, const std::map<std::string, std::string>& names) {
  Names parameters;
  for_each_expression(block, [&](const Expr& expr) {
    if (expr.kind == Expr::Kind::Parameter) parameters.insert(expr.text);
  });
  for_each_expression(block, [&](Expr& expr) {
    const bool is_name = expr.kind == Expr::Kind::Name || expr.kind == Expr::Kind::Parameter ||
                         (expr.kind == Expr::Kind::Keyword && parameters.contains(expr.text));
    const auto found = is_name ? names.find(expr.text) : names.end();
    if (found != names.end()) expr.text = found->second;
  });
}

std::vector<std::string> bound_names(const Loop& loop) {
  Names pending = defined_names(loop);
  for_each_statement(loop.statements, [&](const Stmt& stmt) {
    if (stmt.is_import()) pending.erase(imported_name(stmt));
    if (stmt.kind != Stmt::Kind::Class) return;
    for (const Stmt& method : stmt.body) pending.erase(method.exprs[0].text);
  });
  std::vector<std::string> ordered;
  for_each_expression(loop.statements, [&](const Expr& expr) {
    const bool is_name = expr.kind == Expr::Kind::Name || expr.kind == Expr::Kind::Parameter;
    if (is_name && pending.erase(expr.text) > 0) ordered.push_back(expr.text);
  });
  return ordered;
}

}  // namespace leakloop::loop
