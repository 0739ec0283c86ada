#include "properties/loop/program.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <span>

#include "properties/loop/library/library.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"
#include "properties/loop/walk.h"

namespace leakloop::loop {
namespace {

using Scope = Expr::Binding::Scope;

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
      if (import.builtin != nullptr && globals.contains(name))
        throw Refusal(import.position, fmt::format("'{}' is both imported and assigned", name));
    }
    main_ = &file.back();
    block(file);
  }

 private:
  struct Import {
    const Builtin* builtin;  ///< null for what the language lacks, which a loop may import but not use
    Position position;
    std::string path;
  };
  struct Function {
    int index;
    Names declared_global;
  };

  void survey(const Stmt& stmt, Names& globals) {
    if (stmt.is_import()) add_import(stmt);
    if (stmt.kind == Stmt::Kind::Try && !stmt.text.empty()) exceptions_.insert(stmt.text);
    if (stmt.kind == Stmt::Kind::Class) {
      for (const Stmt& method : stmt.body) {
        if (method.kind == Stmt::Kind::Def) own_attributes_.insert(method.exprs[0].text);
      }
    }
    for (const Expr& expr : stmt.exprs) {
      if (stmt.kind == Stmt::Kind::Global) globals.insert(expr.text);
      const bool is_target = stmt.kind == Stmt::Kind::Assign && &expr != &stmt.exprs.back();
      for_each_part(expr, [&](const Expr& part) {
        if (is_target && part.kind == Expr::Kind::Attribute) own_attributes_.insert(part.text);
        // A Sequential takes its layers' names from a dict, and `register_buffer` and the like take a string.
        if (part.kind == Expr::Kind::Call && part.parts[0].text == "OrderedDict") {
          for (const Expr& entry : std::span(part.parts).subspan(1)) own_attributes_.insert(entry.text);
        }
        if (part.kind == Expr::Kind::String) strings_.push_back(&part.text);
      });
    }
  }

  void add_import(const Stmt& stmt) {
    const std::string name = imported_name(stmt);
    const std::string path = stmt.kind == Stmt::Kind::Import && stmt.exprs.empty() ? name : stmt.text;
    const Builtin* builtin = library().find(path);
    if (builtin != nullptr && stmt.kind == Stmt::Kind::Import && !builtin->is_module()) builtin = nullptr;
    if (imports_.try_emplace(name, Import{builtin, stmt.position, path}).first->second.builtin != builtin) {
      throw Refusal(stmt.position, fmt::format("'{}' is imported twice, as different things", name));
    }
  }

  void block(Block& statements) {
    for (Stmt& stmt : statements) statement(stmt);
  }

  void statement(Stmt& stmt) {
    using enum Stmt::Kind;
    if (stmt.is_import() || stmt.kind == Global || stmt.kind == Raise) return;
    if (stmt.kind == For && stmt.text == Stmt::kWhileTrue)
      throw Refusal::left_out(stmt.position, "'while' is in the loop language only as the main loop");
    if (stmt.kind == Return && open_.empty())
      throw Refusal(stmt.position, "syntax error: 'return' outside a function");
    if (stmt.kind == Break || stmt.kind == Continue) return jump(stmt);
    if (stmt.kind == Def) {
      expression(stmt.exprs[0]);
      define(stmt);
      return;
    }
    if (stmt.is_decorator) return decorator(stmt);
    if (stmt.kind == Class) return define_class(stmt);
    for (Expr& expr : stmt.exprs) expression(expr);
    const Stmt* outer = std::exchange(innermost_loop_, stmt.kind == For ? &stmt : innermost_loop_);
    block(stmt.body);
    block(stmt.orelse);
    innermost_loop_ = outer;
  }

  void jump(const Stmt& stmt) const {
    if (innermost_loop_ == nullptr)
      throw Refusal(stmt.position, "syntax error: 'break' or 'continue' outside a loop");
    if (stmt.kind == Stmt::Kind::Break && innermost_loop_ == main_)
      throw Refusal::left_out(stmt.position,
                              "the loop is taken to run for ever, so only an `if` may `break` it");
  }

  void decorator(Stmt& guard) {
    Expr& call = guard.exprs[0];
    const std::string written = print(call.parts[0]);
    if (!attempt(call) || call.parts[0].binding.builtin == nullptr ||
        !call.parts[0].binding.builtin->is_decorator)
      throw Refusal::left_out(guard.position,
                              fmt::format("the decorator '{}' is not in the loop language", written));
    block(guard.body);
  }

  void define_class(Stmt& stmt) {
    expression(stmt.exprs[0]);
    if (stmt.exprs[1].is_name("object")) throw Refusal::left_out(stmt.position, std::string(kClassRule));
    expression(stmt.exprs[1]);
    const Builtin* base = stmt.exprs[1].binding.builtin;
    if (base != nullptr && !base->is_base_class)
      throw Refusal::left_out(stmt.position, std::string(kClassRule));
    for (Stmt& method : stmt.body) {
      if (method.kind != Stmt::Kind::Def) throw Refusal(method.position, "a class has only methods");
      const std::string& name = method.exprs[0].text;
      // Python or PyTorch would call these by themselves.
      if ((name.starts_with("__") && name.ends_with("__") && name != "__init__") || name == "setup_context")
        throw Refusal::left_out(method.position,
                                fmt::format("defining '{}' is not in the loop language", name));
      define(method);
    }
  }

  void define(Stmt& def) {
    open_function(def.function, std::span(def.exprs).subspan(1), def.body);
    const Stmt* outer = std::exchange(innermost_loop_, nullptr);
    block(def.body);
    innermost_loop_ = outer;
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
      if (import->second.builtin == nullptr)
        throw Refusal::left_out(expr.position,
                                fmt::format("'{}' is not in the loop language", import->second.path));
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
    if (expr.binding.member == nullptr && !is_own_attribute(expr.text)) {
      throw Refusal::left_out(expr.position, fmt::format("'.{}' is not in the loop language", expr.text));
    }
  }

  bool is_own_attribute(const std::string& name) const {
    return own_attributes_.contains(name) || std::ranges::any_of(strings_, [&](const std::string* literal) {
             // A name may also be a literal with a number added, as `"conv%d" % i` gives.
             const std::string_view text = Value::string(*literal).to_text();
             const std::string_view stem = text.substr(0, text.find_first_of("%{"));
             return !stem.empty() && name.starts_with(stem) &&
                    name.find_first_not_of("0123456789", stem.size()) == std::string::npos;
           });
  }

  /// Compiles the expression, and says whether it is in the language.
  bool attempt(Expr& expr) {
    const std::size_t depth = open_.size();
    try {
      expression(expr);
      return true;
    } catch (const Refusal&) {
      open_.resize(depth);
      return false;
    }
  }

  /// Whether this very call may change something. A function that the language lacks is taken not to.
  bool has_effect(const Expr& call) {
    if (call.kind != Expr::Kind::Call) return false;
    const Expr& callee = call.parts[0];
    const auto names = [](const Expr& part) {
      return part.kind == Expr::Kind::Keyword && part.text == "inplace";
    };
    if (callee.text.ends_with('_') || std::ranges::any_of(call.parts, names)) return true;
    if (callee.kind == Expr::Kind::Name &&
        (globals_.contains(callee.text) || local(callee.text, open_.size())))
      return true;
    if (callee.kind != Expr::Kind::Name && callee.kind != Expr::Kind::Attribute) return true;
    Expr resolved = callee;
    const bool is_known = attempt(resolved);
    if (is_known && resolved.binding.builtin != nullptr) return resolved.binding.builtin->has_effect;
    const Member* member = library().member(callee.text);
    return callee.kind == Expr::Kind::Attribute &&
           ((member != nullptr && member->has_effect) || is_own_attribute(callee.text));
  }

  /// Note [Displayed values]
  /// People print what the language lacks, such as `torch.cuda.memory_allocated()`, and printing keeps
  /// nothing. So of an expression that is only displayed, just the calls that may change something are run.
  void displayed(Expr& expr) {
    using enum Expr::Kind;
    const bool decides_what_runs = expr.kind == Conditional || expr.kind == Lambda ||
                                   expr.kind == Comprehension ||
                                   (expr.kind == Binary && expr.op <= Operator::And);
    bool must_run = has_effect(expr);
    if (decides_what_runs) for_each_part(expr, [&](const Expr& part) { must_run |= has_effect(part); });
    if (must_run) return expression(expr);
    expr.binding = {Scope::Ignored};
    for (Expr& part : expr.parts) displayed(part);
  }

  /// A string that is made of integers and strings may be a key. Any other is only displayed.
  void field(Expr& expr) {
    bool is_simple = true;
    for_each_part(expr, [&](const Expr& part) {
      is_simple &= part.kind == Expr::Kind::Name || part.kind == Expr::Kind::Int ||
                   (part.kind == Expr::Kind::Binary && part.op >= Operator::Add && part.op <= Operator::Mul);
    });
    if (!is_simple || !attempt(expr)) displayed(expr);
  }

  /// Its variables are those of a function of its own, but the first iterable is evaluated outside that.
  void comprehension(Expr& expr) {
    const std::span clauses = std::span(expr.parts).subspan(1);
    expression(clauses[0].parts[1]);
    Names names;
    for (const Expr& clause : clauses) {
      if (clause.kind == Expr::Kind::ForClause) add_target_names(clause.parts[0], names);
    }
    open_function(expr.binding.index, {}, {});
    program_.functions.back().locals.assign(names.begin(), names.end());
    for (Expr& clause : clauses) {
      clause.site = program_.sites++;
      for (Expr& part : clause.parts) {
        if (&part != &clauses[0].parts[1]) expression(part);
      }
    }
    expression(expr.parts[0]);
    open_.pop_back();
  }

  void call(Expr& expr) {
    expression(expr.parts[0]);
    const Builtin* callee = expr.parts[0].binding.builtin;
    const Member* member = expr.parts[0].binding.member;
    const bool displays = callee != nullptr ? callee->only_displays
                                            : member != nullptr && member->only_displays &&
                                                  !is_own_attribute(expr.parts[0].text);
    for (Expr& argument : std::span(expr.parts).subspan(1)) {
      const bool is_option = argument.kind == Expr::Kind::Keyword && callee != nullptr &&
                             callee->displays_options && !callee->position_of(argument.text);
      if (displays || is_option) {
        displayed(argument);
        continue;
      }
      if (argument.kind == Expr::Kind::Comprehension) {
        argument.binding = {};
        argument.site = program_.sites++;
        comprehension(argument);
        continue;
      }
      expression(argument);
      if (callee != nullptr && argument.kind == Expr::Kind::Keyword && !callee->takes_any_keyword &&
          !callee->position_of(argument.text)) {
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
    } else if (expr.kind == String) {
      for (Expr& part : expr.parts) field(part);
    } else if (expr.kind == Comprehension) {
      if (expr.text == "(")
        throw Refusal::left_out(expr.position,
                                "in the loop language, a generator expression must be an argument");
      comprehension(expr);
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
  std::map<std::string, int, NameOrder> globals_;
  std::map<std::string, Import, NameOrder> imports_;
  Names own_attributes_;
  std::vector<const std::string*> strings_;
  Names exceptions_;
  std::vector<Function> open_;
  const Stmt* main_ = nullptr;
  const Stmt* innermost_loop_ = nullptr;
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
