#include "properties/loop/program.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <span>

#include "properties/loop/library/library.h"
#include "properties/loop/parser.h"
#include "properties/loop/walk.h"

namespace leakloop::loop {
namespace {

using Scope = Expr::Binding::Scope;

/// Visits the statements of one scope, leaving out the functions defined in it.
template <class Visit>
void for_each_in_scope(const Block& block, const Visit& visit) {
  for (const Stmt& stmt : block) {
    visit(stmt);
    if (stmt.kind == Stmt::Kind::Def || stmt.kind == Stmt::Kind::Class) continue;
    for_each_in_scope(stmt.body, visit);
    for_each_in_scope(stmt.orelse, visit);
  }
}

class Compiler {
 public:
  explicit Compiler(Program& program) : program_(program) {}

  void run(Block& file) {
    Names globals;
    for_each_in_scope(file, [&](const Stmt& stmt) { add_bound_names(stmt, globals); });
    for_each_statement(file, [&](const Stmt& stmt) { survey(stmt, globals); });
    for (const std::string& name : globals) {
      globals_.emplace(name, static_cast<int>(program_.globals.size()));
      program_.globals.push_back(name);
    }
    for (const auto& [name, import] : imports_) {
      if (globals.contains(name))
        throw Refusal(import.position, fmt::format("'{}' is both imported and assigned", name));
    }
    block(file);
  }

 private:
  struct Import {
    const Builtin* builtin;
    Position position;
  };
  struct Function {
    int index;
    Names declared_global;
  };

  void survey(const Stmt& stmt, Names& globals) {
    if (stmt.is_import()) add_import(stmt);
    if (stmt.kind == Stmt::Kind::Try && !stmt.text.empty()) exceptions_.insert(stmt.text);
    for (const Expr& expr : stmt.exprs) {
      if (stmt.kind == Stmt::Kind::Global) globals.insert(expr.text);
      if (stmt.kind != Stmt::Kind::Assign || &expr == &stmt.exprs.back()) continue;
      for_each_part(expr, [&](const Expr& part) {
        if (part.kind == Expr::Kind::Attribute) stored_attributes_.insert(part.text);
      });
    }
  }

  void add_import(const Stmt& stmt) {
    const std::string name = imported_name(stmt);
    const Builtin* builtin = library().find(stmt.text);
    if (builtin == nullptr || (stmt.kind == Stmt::Kind::Import && !builtin->is_module())) {
      throw Refusal::left_out(stmt.position, fmt::format("'{}' is not in the loop language", stmt.text));
    }
    if (stmt.kind == Stmt::Kind::Import && stmt.exprs.empty()) builtin = library().find(name);
    if (imports_.try_emplace(name, Import{builtin, stmt.position}).first->second.builtin != builtin) {
      throw Refusal(stmt.position, fmt::format("'{}' is imported twice, as different things", name));
    }
  }

  void block(Block& statements) {
    for (Stmt& stmt : statements) statement(stmt);
  }

  void statement(Stmt& stmt) {
    using enum Stmt::Kind;
    if (stmt.is_import() || stmt.kind == Global || stmt.kind == Raise) return;
    if (stmt.kind == Return && open_.empty())
      throw Refusal(stmt.position, "syntax error: 'return' outside a function");
    if (stmt.kind == Def) {
      expression(stmt.exprs[0]);
      define(stmt);
      return;
    }
    for (Expr& expr : stmt.exprs) expression(expr);
    if (stmt.kind == Class) {
      if (stmt.exprs[1].binding.builtin != library().find("torch.autograd.Function")) {
        throw Refusal::left_out(stmt.position, "a class must derive from torch.autograd.Function");
      }
      for (Stmt& method : stmt.body) define(method);
      return;
    }
    block(stmt.body);
    block(stmt.orelse);
  }

  void define(Stmt& def) {
    open_function(def.function, std::span(def.exprs).subspan(1), def.body);
    block(def.body);
    open_.pop_back();
  }

  /// Opens the scope of a function, after resolving its defaults in the scope around it.
  void open_function(int& index, std::span<Expr> parameters, const Block& body) {
    FunctionInfo info;
    for (Expr& parameter : parameters) {
      for (Expr& fallback : parameter.parts) expression(fallback);
      if (std::ranges::count(info.locals, parameter.text) > 0) {
        throw Refusal(parameter.position,
                      fmt::format("syntax error: two parameters are named '{}'", parameter.text));
      }
      info.locals.push_back(parameter.text);
    }
    index = static_cast<int>(program_.functions.size());
    Function function{index, {}};
    Names bound;
    for_each_in_scope(body, [&](const Stmt& stmt) {
      add_bound_names(stmt, bound);
      if (stmt.kind != Stmt::Kind::Global) return;
      for (const Expr& name : stmt.exprs) function.declared_global.insert(name.text);
    });
    for (const Expr& parameter : parameters) bound.erase(parameter.text);
    std::ranges::set_difference(bound, function.declared_global, std::back_inserter(info.locals));
    program_.functions.push_back(std::move(info));
    open_.push_back(std::move(function));
  }

  /// The slot of a variable in the open function at `level`, which captures it if need be.
  std::optional<int> local(const std::string& name, std::size_t level) {
    if (level == 0 || open_[level - 1].declared_global.contains(name)) return std::nullopt;
    FunctionInfo& info = program_.functions[open_[level - 1].index];
    const auto slot = static_cast<int>(std::ranges::find(info.locals, name) - info.locals.begin());
    if (slot < std::ssize(info.locals)) return slot;
    const std::optional<int> outer = local(name, level - 1);
    if (!outer) return std::nullopt;
    info.locals.push_back(name);
    info.captures.push_back({*outer, slot});
    return slot;
  }

  void name(Expr& expr) {
    if (const std::optional<int> slot = local(expr.text, open_.size())) {
      expr.binding = {Scope::Local, *slot};
    } else if (const auto global = globals_.find(expr.text); global != globals_.end()) {
      expr.binding = {Scope::Global, global->second};
    } else if (const auto import = imports_.find(expr.text); import != imports_.end()) {
      expr.binding = {Scope::Builtin, 0, import->second.builtin};
    } else if (const Builtin* builtin = library().find("builtins." + expr.text)) {
      expr.binding = {Scope::Builtin, 0, builtin};
    } else if (exceptions_.contains(expr.text)) {
      throw Refusal(expr.position, fmt::format("the exception '{}' may only be printed", expr.text));
    } else {
      throw Refusal::left_out(
          expr.position, fmt::format("name '{}' is not defined, or not in the loop language", expr.text));
    }
  }

  void attribute(Expr& expr) {
    const Builtin* owner = expr.parts[0].binding.builtin;
    if (owner != nullptr) {
      const std::string path = owner->name + "." + expr.text;
      expr.binding = {Scope::Builtin, 0, library().find(path)};
      if (expr.binding.builtin != nullptr) return;
      throw Refusal::left_out(expr.position, fmt::format("'{}' is not in the loop language", path));
    }
    expr.binding.member = library().member(expr.text);
    if (expr.binding.member == nullptr && !stored_attributes_.contains(expr.text)) {
      throw Refusal::left_out(expr.position, fmt::format("'.{}' is not in the loop language", expr.text));
    }
  }

  /// `print` is ignored, and so are its arguments, unless a call among them may change something.
  bool has_effect(const Expr& argument) {
    bool found = false;
    for_each_part(argument, [&](const Expr& part) {
      if (part.kind != Expr::Kind::Call) return;
      const Expr& callee = part.parts[0];
      const Member* member = callee.kind == Expr::Kind::Attribute ? library().member(callee.text) : nullptr;
      found |= member != nullptr && member->has_effect;
      found |= callee.kind == Expr::Kind::Name &&
               (globals_.contains(callee.text) || local(callee.text, open_.size()));
    });
    return found;
  }

  void call(Expr& expr) {
    expression(expr.parts[0]);
    const Builtin* callee = expr.parts[0].binding.builtin;
    const bool prints = callee != nullptr && callee->name == "builtins.print";
    for (Expr& argument : std::span(expr.parts).subspan(1)) {
      if (prints && (argument.kind == Expr::Kind::Keyword || !has_effect(argument))) {
        argument.binding = {Scope::Ignored};
        continue;
      }
      expression(argument);
      if (callee != nullptr && argument.kind == Expr::Kind::Keyword && !callee->position_of(argument.text)) {
        throw Refusal::left_out(
            argument.position,
            fmt::format("{}: the argument '{}' is not in the loop language", callee->name, argument.text));
      }
    }
  }

  void expression(Expr& expr) {
    using enum Expr::Kind;
    expr.binding = {};
    expr.site = program_.sites++;
    if (expr.kind == Name) {
      name(expr);
    } else if (expr.kind == Call) {
      call(expr);
    } else if (expr.kind == Lambda) {
      open_function(expr.binding.index, std::span(expr.parts).first(expr.parts.size() - 1), {});
      expression(expr.parts.back());
      open_.pop_back();
    } else {
      for (Expr& part : expr.parts) expression(part);
      if (expr.kind == Attribute) attribute(expr);
    }
  }

  Program& program_;
  std::map<std::string, int, std::less<>> globals_;
  std::map<std::string, Import, std::less<>> imports_;
  Names stored_attributes_;
  Names exceptions_;
  std::vector<Function> open_;
};

}  // namespace

Program compile(Loop&& loop) {
  Program program;
  Compiler(program).run(loop.statements);
  program.loop = std::move(loop);
  return program;
}

Program compile_text(std::string_view text) {
  Program program = compile(parse(text));
  program.text = text;
  return program;
}

}  // namespace leakloop::loop
