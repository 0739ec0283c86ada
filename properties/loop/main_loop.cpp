#include "properties/loop/main_loop.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "properties/loop/edit.h"
#include "properties/loop/library/library.h"
#include "properties/loop/printer.h"

namespace leakloop::loop {
namespace {

/// How many functions and blocks the loop may stand in.
constexpr int kMaxEnclosures = 16;

std::string_view callee_of(const Expr& expr) {
  return expr.kind == Expr::Kind::Call ? std::string_view(expr.parts[0].text) : "";
}

/// Whether it is a range, or a progress bar around one, or a variable of the block that holds a progress bar.
bool is_range(const Expr& expr, const Block& block) {
  const std::string_view callee = callee_of(expr);
  if (callee == "range" || callee == "trange") return true;
  if (callee == "tqdm") return expr.parts.size() > 1 && is_range(expr.parts[1], {});
  return expr.kind == Expr::Kind::Name && std::ranges::any_of(block, [&](const Stmt& stmt) {
           return stmt.kind == Stmt::Kind::Assign && stmt.exprs[0].is_name(expr.text) &&
                  callee_of(stmt.exprs.back()) != "range" && is_range(stmt.exprs.back(), {});
         });
}

Block::iterator find_loop(Block& block) {
  return std::ranges::find_if(block, [&](const Stmt& stmt) {
    return stmt.kind == Stmt::Kind::For && stmt.exprs[0].kind == Expr::Kind::Name &&
           is_range(stmt.exprs[1], block);
  });
}

/// What may follow the loop. It is never reached.
bool is_ending(const Stmt& stmt) {
  return stmt.kind == Stmt::Kind::Return || stmt.kind == Stmt::Kind::Pass ||
         (stmt.kind == Stmt::Kind::Expression && callee_of(stmt.exprs[0]) == "print");
}

bool is_main_guard(const Stmt& stmt) {
  if (stmt.kind != Stmt::Kind::If) return false;
  std::string condition = print(stmt.exprs[0]);
  std::ranges::replace(condition, '\'', '"');
  return condition == R"(__name__ == "__main__")" || condition == R"("__main__" == __name__)";
}

void splice(Block& block, Block::iterator place, Block statements) {
  Place{&block, static_cast<std::size_t>(place - block.begin())}.replace(std::move(statements));
}

/// The loop is taken to run for ever, so a branch that would leave it is never taken, just as its range never
/// ends. That branch's condition decides nothing then, and is treated as a printed value.
void ignore_exits(Block& block) {
  const auto leaves = [](const Block& branch) {
    return std::ranges::count(branch, Stmt::Kind::Break, &Stmt::kind) > 0;
  };
  for (std::size_t i = block.size(); i-- > 0;) {
    Stmt& stmt = block[i];
    if (stmt.kind == Stmt::Kind::For) continue;
    ignore_exits(stmt.body);
    ignore_exits(stmt.orelse);
    if (stmt.kind != Stmt::Kind::If || (!leaves(stmt.body) && !leaves(stmt.orelse))) continue;
    Block taken = std::move(leaves(stmt.body) ? stmt.orelse : stmt.body);
    const Expr print{.kind = Expr::Kind::Name, .position = stmt.position, .text = "print"};
    const Expr call{.kind = Expr::Kind::Call, .position = stmt.position, .parts = {print, stmt.exprs[0]}};
    taken.insert(taken.begin(), {.kind = Stmt::Kind::Expression, .position = stmt.position, .exprs = {call}});
    Place{&block, i}.replace(std::move(taken));
  }
}

/// One assignment that gives the function's parameters the call's arguments, or none. A parameter that is
/// only another name for the global of its own name is taken out of `locals` instead.
Block bind_parameters(const Stmt& def, const Expr& call, Names& locals) {
  Names assigned = locals;
  Expr names{.kind = Expr::Kind::Tuple, .position = call.position};
  Expr values = names;
  std::size_t used = 1;
  for (std::size_t i = 1; i < def.exprs.size(); ++i) {
    const Expr& parameter = def.exprs[i];
    const auto keyword = std::ranges::find_if(call.parts, [&](const Expr& part) {
      return part.kind == Expr::Kind::Keyword && part.text == parameter.text;
    });
    const Expr* given = keyword == call.parts.end() ? nullptr : keyword->parts.data();
    if (i < call.parts.size() && call.parts[i].kind != Expr::Kind::Keyword) given = &call.parts[i];
    used += given != nullptr ? 1 : 0;
    if (given == nullptr && !parameter.parts.empty()) given = parameter.parts.data();
    if (given == nullptr || given->kind == Expr::Kind::Starred) used = 0;
    if (used == 0) break;
    if (given->is_name(parameter.text) && !assigned.contains(parameter.text)) continue;
    locals.insert(parameter.text);
    names.parts.push_back({.kind = Expr::Kind::Name, .position = call.position, .text = parameter.text});
    values.parts.push_back(*given);
  }
  if (used != call.parts.size()) {
    throw Refusal::left_out(
        call.position,
        fmt::format("these arguments do not plainly match the parameters of '{}'", def.exprs[0].text));
  }
  if (names.parts.empty()) return {};
  return {{.kind = Stmt::Kind::Assign, .position = call.position, .exprs = {names, values}}};
}

/// The statements that take the place of a call. A variable gets an underscore if its name is taken.
Block inlined(Stmt def, const Expr& call, const Block& file) {
  Names locals;
  Names declared_global;
  for_each_in_scope(def.body, [&](const Stmt& stmt) {
    add_bound_names(stmt, locals);
    if (stmt.kind != Stmt::Kind::Global) return;
    for (const Expr& name : stmt.exprs) declared_global.insert(name.text);
  });
  std::erase_if(locals, [&](const std::string& name) { return declared_global.contains(name); });
  Block statements = bind_parameters(def, call, locals);

  Names taken;
  for_each_in_scope(file, [&](const Stmt& stmt) {
    add_bound_names(stmt, taken);
    if (stmt.is_import()) taken.insert(imported_name(stmt));
  });
  std::map<std::string, std::string> renamed;
  for (const std::string& name : locals) {
    if (!taken.contains(name) && library().find("builtins." + name) == nullptr) continue;
    std::string& other = renamed[name] = name + '_';
    while (taken.contains(other) || locals.contains(other)) other += '_';
  }
  const auto rename_variable = [&](Expr& expr) {
    const auto found = renamed.find(expr.text);
    if (found != renamed.end() && (expr.kind == Expr::Kind::Name || expr.kind == Expr::Kind::Parameter))
      expr.text = found->second;
  };
  if (!statements.empty()) for_each_part(statements[0].exprs[0], rename_variable);
  for_each_expression(def.body, rename_variable);
  std::ranges::move(def.body, std::back_inserter(statements));
  return statements;
}

class Hoister {
 public:
  explicit Hoister(Block file) : file_(std::move(file)) {}

  Loop run() && {
    if (file_.empty())
      throw Refusal({1, 1}, "the file is empty: expected a top-level `for NAME in range(N):`");
    const Position last = file_.back().position;
    auto main = find_loop(file_);
    for (int enclosures = 0; main == file_.end(); main = find_loop(file_)) {
      if (++enclosures <= kMaxEnclosures && open_last_statement()) continue;
      throw Refusal::left_out(
          last,
          "there is no loop: expected `for NAME in range(N):` or `while True:`, at the top "
          "level or in a function that the script ends by calling");
    }
    for (auto after = main + 1; after != file_.end(); ++after) {
      if (is_ending(*after)) continue;
      throw Refusal::left_out(
          after->position,
          fmt::format("{} after the loop of line {}, which is taken to run for ever",
                      after->kind == Stmt::Kind::For ? "a second top-level loop" : "a statement",
                      main->position.line));
    }
    file_.erase(main + 1, file_.end());
    file_.back().text.clear();
    ignore_exits(file_.back().body);
    if (has_inlined_) refuse_returns();
    for (; !guards_.empty(); guards_.pop_back()) enter_in_each_part(guards_.back());
    return {std::move(file_)};
  }

 private:
  /// A `with` around the loop, and the place of its first statement in the file.
  struct Guard {
    Stmt header;
    std::ptrdiff_t first;
  };

  bool open_last_statement() {
    const auto last = std::ranges::find_if_not(file_.rbegin(), file_.rend(), is_ending);
    if (last == file_.rend()) return false;
    const auto place = std::prev(last.base());
    if (place->kind == Stmt::Kind::With || is_main_guard(*place)) {
      Block body = std::exchange(place->body, {});
      if (place->kind == Stmt::Kind::With) guards_.push_back({*place, place - file_.begin()});
      splice(file_, place, std::move(body));
      return true;
    }
    if (place->kind != Stmt::Kind::Expression && place->kind != Stmt::Kind::Assign) return false;
    const Expr& call = place->exprs.back();
    const auto def = std::ranges::find_if(last, file_.rend(), [&](const Stmt& stmt) {
      return stmt.kind == Stmt::Kind::Def && call.kind == Expr::Kind::Call &&
             call.parts[0].is_name(stmt.exprs[0].text);
    });
    if (def == file_.rend()) return false;
    // The function runs for ever, so it is never called again.
    Stmt function = std::exchange(*def, {.position = def->position});
    splice(file_, place, inlined(std::move(function), call, file_));
    return has_inlined_ = true;
  }

  void refuse_returns() const {
    for_each_in_scope(file_, [](const Stmt& stmt) {
      if (stmt.kind == Stmt::Kind::Return)
        throw Refusal::left_out(stmt.position,
                                "a `return` would leave the loop, which is taken to run for ever");
    });
  }

  /// The language's context managers only set a mode, so entering one for the set-up and for each iteration
  /// is the same as entering it once.
  void enter_in_each_part(Guard& guard) {
    guard.header.span = {};
    Stmt around_body = guard.header;
    around_body.body = std::move(file_.back().body);
    file_.back().body = {std::move(around_body)};
    const auto first = file_.begin() + guard.first;
    if (first == file_.end() - 1) return;
    guard.header.body.assign(std::make_move_iterator(first), std::make_move_iterator(file_.end() - 1));
    file_.insert(file_.erase(first, file_.end() - 1), std::move(guard.header));
  }

  Block file_;
  std::vector<Guard> guards_;
  bool has_inlined_ = false;
};

}  // namespace

Loop around_main_loop(Block file) { return Hoister(std::move(file)).run(); }

}  // namespace leakloop::loop
