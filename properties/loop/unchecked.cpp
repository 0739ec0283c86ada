#include "properties/loop/unchecked.h"

#include <algorithm>

#include "properties/loop/library/library.h"
#include "properties/loop/walk.h"

namespace leakloop::loop {
namespace {

/// Whether it is one literal without a prefix or an escape, and so cannot be an f-string.
bool is_plain_string(std::string_view text) {
  return text.size() >= 2 && (text[0] == '"' || text[0] == '\'') &&
         text.find(text[0], 1) == text.size() - 1 &&
         std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~' && c != '\\'; });
}

/// A global that is not bound yet falls back to Python's builtin of that name. No builtin is named by one
/// letter, or has a digit.
void make_own_global(std::string& name) {
  if (name.size() > 1 && name.find_first_of("0123456789") == std::string::npos) name += '0';
}

/// A loop may read any attribute that it assigns somewhere, which must not open `__globals__` to it.
void make_own_attribute(std::string& name) {
  if (library().member(name) == nullptr && !name.starts_with("kept")) name.insert(0, "kept_");
}

}  // namespace

Loop without_unchecked_code(Program program) {
  using Scope = Expr::Binding::Scope;
  const auto is_unknown_import = [](const Stmt& stmt) {
    return stmt.is_import() && library().find(stmt.text) == nullptr;
  };
  for_each_statement(program.loop.statements, [&](Stmt& stmt) {
    if (is_unknown_import(stmt)) {
      // `import torch.utils.data` also binds `torch`.
      const std::string name = imported_name(stmt);
      const bool binds_module =
          stmt.kind == Stmt::Kind::Import && stmt.exprs.empty() && library().find(name) != nullptr;
      stmt = binds_module ? Stmt{.kind = Stmt::Kind::Import, .text = name} : Stmt();
    }
    if (stmt.kind == Stmt::Kind::Class) {
      for (Stmt& method : stmt.body) make_own_attribute(method.exprs[0].text);
    }
    if (stmt.kind == Stmt::Kind::Raise) stmt.exprs = {{.kind = Expr::Kind::Name, .text = "RuntimeError"}};
    if (stmt.kind != Stmt::Kind::Global) return;
    for (Expr& name : stmt.exprs) make_own_global(name.text);
  });
  for_each_expression(program.loop.statements, [](Expr& expr) {
    std::erase_if(expr.parts, [](const Expr& part) { return part.binding.scope == Scope::Ignored; });
    if (expr.kind == Expr::Kind::String && !is_plain_string(expr.text))
      expr = {.kind = expr.kind, .text = "''"};
    if (expr.kind == Expr::Kind::Name && expr.binding.scope == Scope::Global) make_own_global(expr.text);
    if (expr.kind == Expr::Kind::Attribute && expr.binding.builtin == nullptr) make_own_attribute(expr.text);
  });
  return std::move(program.loop);
}

}  // namespace leakloop::loop
