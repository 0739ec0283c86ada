#pragma once

// Walking and querying syntax trees. The templates take const and mutable trees alike.

#include <set>
#include <string>
#include <vector>

#include "properties/loop/syntax.h"

namespace leakloop::loop {

/// Visits `expr`, then its parts.
template <class E, class Visit>
void for_each_part(E& expr, const Visit& visit) {
  visit(expr);
  for (auto& part : expr.parts) for_each_part(part, visit);
}

/// Visits the statements at any depth, in the order of the text.
template <class B, class Visit>
void for_each_statement(B& block, const Visit& visit) {
  for (auto& stmt : block) {
    visit(stmt);
    for_each_statement(stmt.body, visit);
    for_each_statement(stmt.orelse, visit);
  }
}

/// Visits the statements of one scope, leaving out those inside its functions and classes.
template <class Visit>
void for_each_in_scope(const Block& block, const Visit& visit) {
  for (const Stmt& stmt : block) {
    visit(stmt);
    if (stmt.kind == Stmt::Kind::Def || stmt.kind == Stmt::Kind::Class) continue;
    for_each_in_scope(stmt.body, visit);
    for_each_in_scope(stmt.orelse, visit);
  }
}

template <class B, class Visit>
void for_each_expression(B& block, const Visit& visit) {
  for_each_statement(block, [&](auto& stmt) {
    for (auto& expr : stmt.exprs) for_each_part(expr, visit);
  });
}

/// Where a statement stands. It is valid until that block, or one around it, is changed.
struct Place {
  Block* block = nullptr;
  std::size_t index = 0;

  Stmt& operator*() const { return (*block)[index]; }
  Stmt* operator->() const { return &**this; }
  Block::iterator iterator() const { return block->begin() + static_cast<std::ptrdiff_t>(index); }
  /// Puts `statements` in place of this one.
  void replace(Block statements) const;
};

/// Of every statement but imports and the main `for`, in the order of the text.
std::vector<Place> places(Loop& loop);
/// Every expression that is read, outermost first.
std::vector<Expr*> operands(Loop& loop);

/// The usual order of strings. Most names differ in their first letter, which then saves a call.
struct NameOrder {
  using is_transparent = void;
  bool operator()(std::string_view a, std::string_view b) const {
    return !a.empty() && !b.empty() && a[0] != b[0] ? std::char_traits<char>::lt(a[0], b[0]) : a < b;
  }
};
using Names = std::set<std::string, NameOrder>;

void add_target_names(const Expr& target, Names& names);
/// The names that this statement itself binds or deletes, leaving out the blocks inside it.
void add_bound_names(const Stmt& stmt, Names& names);
/// The name that an import binds.
std::string imported_name(const Stmt& import);
/// Whether `name` occurs in the statement, at any depth.
bool mentions(const Stmt& stmt, std::string_view name);

/// Simple statements at any depth; imports and block headers do not count.
int count_statements(const Loop& loop);

}  // namespace leakloop::loop
