#include "properties/fixes/proposals.h"

#include <fmt/format.h>

#include <regex>

#include "properties/loop/parser.h"
#include "properties/loop/printer.h"
#include "properties/loop/walk.h"

namespace leakloop {
namespace {

using loop::Block;
using loop::Expr;
using loop::Stmt;
using Statements = std::vector<std::string>;

constexpr std::size_t kMaxOperands = 4;
constexpr int kEntriesKept = 10;

bool calls_method(const Expr& expr, std::string_view name) {
  return expr.kind == Expr::Kind::Call && expr.parts[0].kind == Expr::Kind::Attribute &&
         expr.parts[0].text == name;
}

bool differentiates(const Stmt& stmt) {
  bool found = false;
  for (const Expr& expr : stmt.exprs) {
    loop::for_each_part(expr, [&](const Expr& part) {
      found |= calls_method(part, "backward") || calls_method(part, "grad");
    });
  }
  return found;
}

Expr with_call(Expr subject, const std::string& method) {
  return {.kind = Expr::Kind::Call,
          .parts = {{.kind = Expr::Kind::Attribute, .text = method, .parts = {std::move(subject)}}}};
}

/// `x op= y` for an assignment `x = x op y`.
std::optional<Stmt> as_update(const Stmt& stmt) {
  if (stmt.kind == Stmt::Kind::Update) return stmt;
  const bool is_binary =
      stmt.kind == Stmt::Kind::Assign && stmt.exprs.size() == 2 && stmt.exprs[1].kind == Expr::Kind::Binary;
  if (!is_binary || stmt.exprs[1].parts[0] != stmt.exprs[0] || stmt.exprs[1].op < loop::Operator::Add)
    return std::nullopt;
  return Stmt{.kind = Stmt::Kind::Update, .op = stmt.exprs[1].op, .exprs = stmt.exprs[1].parts};
}

std::string detaching(const Carried& state) {
  if (state.kind == "tensor") return fmt::format("{0} = {0}.detach()", state.path);
  if (state.kind == "dict")
    return fmt::format("{0} = {{key: each.detach() for key, each in {0}.items()}}", state.path);
  if (state.kind == "list") return fmt::format("{0} = [each.detach() for each in {0}]", state.path);
  return fmt::format("{0} = tuple(each.detach() for each in {0})", state.path);
}

class Proposer {
 public:
  Proposer(const loop::Program& program, const Report& report, const std::vector<Carried>& carried)
      : loop_(program.loop),
        editor_(program.text),
        growth_(report.growth.value_or(GrowthExplanation())),
        carried_(carried) {
    for_each_written([&](const Stmt& stmt) {
      if (stmt.position.line <= growth_.line && !stmt.is_compound() &&
          (guilty_ == nullptr || guilty_->position.line <= stmt.position.line))
        guilty_ = &stmt;
      has_backward_ |= differentiates(stmt);
    });
    // Cutting the stored value would also cut a state off from the step's own backward.
    const bool is_state = report.error || growth_.id == Cause::StateWithRetainGraph ||
                          growth_.id == Cause::StateWithGraph || growth_.id == Cause::StateThroughBackward;
    if (growth_.is_pytorchs && guilty_ != nullptr) work_out_of_place(*guilty_);
    if (is_state) cut_state();
    if (guilty_ != nullptr) {
      remove_hook(*guilty_);
      save_for_backward(*guilty_);
    }
    if (growth_.id == Cause::GraphOnGrad || growth_.id == Cause::CycleThroughGrad) clear_gradients();
    if (guilty_ != nullptr) cut_stored_value(*guilty_);
    if (!is_state) cut_state();
    update_without_grad();
    if (!has_backward_)
      without_grad(body().front(), body().back(), "", "with torch.no_grad(): around the loop's body");
    bound_containers();
  }

  std::vector<Proposal> proposals;

 private:
  /// Visits the statements that stand in the text, but for the imports.
  template <class Visit>
  void for_each_written(const Visit& visit) const {
    loop::for_each_statement(loop_.statements, [&](const Stmt& stmt) {
      if (stmt.span.end > 0) visit(stmt);
    });
  }

  /// The loop's body as it was written, without any `with` that was brought in from around the loop.
  const Block& body() const {
    const Block* block = &loop_.body();
    while (block->front().kind == Stmt::Kind::With && block->front().span.end == 0)
      block = &block->front().body;
    return *block;
  }

  /// The edits that make this change to each simple statement.
  template <class Change>
  Edits change_expressions(const Change& change, const Stmt* except = nullptr) const {
    Edits edits;
    for_each_written([&](const Stmt& stmt) {
      if (stmt.is_compound() || &stmt == except) return;
      Stmt changed = stmt;
      for (Expr& expr : changed.exprs) loop::for_each_part(expr, change);
      if (changed != stmt) edits.push_back(Editor::replace(stmt, loop::print(changed)));
    });
    return edits;
  }

  void replace(const Stmt& stmt, const Stmt& changed) {
    if (changed != stmt)
      proposals.push_back({loop::print(changed), {Editor::replace(stmt, loop::print(changed))}});
  }

  void append(const Block& block, const Statements& statements, const std::string& note = "",
              Edits edits = {}) {
    if (statements.empty()) return;
    for (const std::string& statement : statements)
      edits.push_back(editor_.insert_after(block.back(), statement));
    const std::string where = &block == &body() ? "at the end of each iteration" : "after each backward pass";
    proposals.push_back({fmt::format("{} {}{}", fmt::join(statements, "; "), where, note), std::move(edits)});
  }

  void without_grad(const Stmt& first, const Stmt& last, const std::string& text, const std::string& change) {
    Edits edits{editor_.enclose(first, last, "with torch.no_grad()", text)};
    const auto is_torch = [](const Stmt& stmt) {
      return stmt.is_import() && loop::imported_name(stmt) == "torch";
    };
    const auto import = std::ranges::find_if(loop_.statements, [](const Stmt& stmt) {
      return stmt.is_import() && stmt.text.starts_with("torch");
    });
    if (std::ranges::none_of(loop_.statements, is_torch) && import != loop_.statements.end())
      edits.push_back(editor_.insert_before(*import, "import torch"));
    proposals.push_back({change, std::move(edits)});
  }

  /// The set-up's assignment to a variable that the loop adds to. It is empty if there is none.
  std::string resetting(const Carried& state) const {
    const Expr target = loop::parse_expression(state.path);
    bool is_accumulator = false;
    std::string initial;
    for_each_written([&](const Stmt& stmt) {
      const std::optional<Stmt> update = as_update(stmt);
      is_accumulator |= update && update->op == loop::Operator::Add && update->exprs[0] == target;
      const bool assigns = stmt.kind == Stmt::Kind::Assign && std::ranges::count(stmt.exprs, target) > 0;
      if (assigns && !update && initial.empty())
        initial = fmt::format("{} = {}", state.path, loop::print(stmt.exprs.back()));
    });
    return is_accumulator ? initial : "";
  }

  /// Detaches each carried state, or resets it if it is an accumulator: one at a time, and then all of them.
  void cut_state() {
    std::vector<Statements> choices;
    Statements all;
    for (const Carried& state : carried_) {
      if (!state.has_graph || state.kind == "deque" ||
          (state.kind != "tensor" && growth_.id == Cause::ContainerOfGraphs))
        continue;
      const std::string reset = has_backward_ ? resetting(state) : "";
      all.push_back(reset.empty() ? detaching(state) : reset);
      if (!growth_.holder || state.variable == growth_.holder) choices.push_back({all.back()});
      if (!reset.empty()) choices.push_back({detaching(state)});
    }
    if (all.size() > 1) choices.push_back(all);

    std::vector<const Block*> places{&body()};
    loop::for_each_statement(body(), [&](const Stmt& stmt) {
      for (const Block* block : {&stmt.body, &stmt.orelse}) {
        if (std::ranges::any_of(*block, differentiates)) places.push_back(block);
      }
    });
    const Edits unretained = change_expressions([](Expr& expr) {
      std::erase_if(expr.parts, [](const Expr& part) {
        return part.kind == Expr::Kind::Keyword && part.text == "retain_graph";
      });
    });
    for (const Statements& statements : choices) {
      for (const Block* place : places) {
        if (!unretained.empty()) append(*place, statements, ", and drop retain_graph", unretained);
        append(*place, statements);
      }
    }
  }

  void update_without_grad() {
    for_each_written([&](const Stmt& stmt) {
      const std::optional<Stmt> update = as_update(stmt);
      const bool is_carried =
          update && std::ranges::count(carried_, loop::print(update->exprs[0]), &Carried::path) > 0;
      if (!is_carried && (&stmt != guilty_ || (!update && stmt.kind != Stmt::Kind::Assign))) return;
      // A parameter must be updated in place, or it would no longer require grad.
      if (update && stmt.kind == Stmt::Kind::Assign)
        without_grad(stmt, stmt, loop::print(*update), "with torch.no_grad(): " + loop::print(*update));
      without_grad(stmt, stmt, "", "with torch.no_grad(): " + loop::print(stmt));
    });
  }

  void bound_containers() {
    for (const Carried& state : carried_) {
      if (state.variable != growth_.holder || state.kind != "list") continue;
      append(body(), {fmt::format("del {}[:-{}]", state.path, kEntriesKept)},
             fmt::format(", which keeps only the last {}", kEntriesKept));
      proposals.back().discards_results = true;
    }
    const Edits bounded = change_expressions([](Expr& expr) {
      if (expr.kind != Expr::Kind::Call || expr.parts[0].text != "deque" || expr.parts.size() > 2 ||
          (expr.parts.size() == 2 && expr.parts[1].text == "maxlen"))
        return;
      expr.parts.push_back(loop::parse_expression(fmt::format("deque(maxlen={})", kEntriesKept)).parts[1]);
    });
    for (const Edit& edit : bounded) proposals.push_back({edit.text, {edit}, true});
  }

  void clear_gradients() {
    Statements leaves;
    for_each_written([&](const Stmt& stmt) {
      if (stmt.kind != Stmt::Kind::Assign || stmt.exprs[0].kind != Expr::Kind::Name) return;
      const std::string& name = stmt.exprs[0].text;
      const Expr& value = stmt.exprs.back();
      const bool is_optimizer =
          value.kind == Expr::Kind::Call && (value.parts[0].text == "SGD" || value.parts[0].text == "Adam");
      if (is_optimizer || name == growth_.holder) append(body(), {name + ".zero_grad()"});
      if (loop::print(value).find("requires_grad") != std::string::npos)
        leaves.push_back(name + ".grad = None");
    });
    append(body(), leaves);
  }

  void remove_hook(const Stmt& guilty) {
    const bool is_to_blame = growth_.id == Cause::HooksNeverRemoved || growth_.id == Cause::CycleThroughHook;
    if (!is_to_blame || guilty.exprs.empty() || !calls_method(guilty.exprs.back(), "register_hook")) return;
    if (guilty.kind == Stmt::Kind::Assign)
      return append(body(), {loop::print(guilty.exprs[0]) + ".remove()"});
    const std::string assignment = fmt::format("handle = {}", editor_.text_of(guilty));
    append(body(), {"handle.remove()"}, ", after handle = " + loop::print(guilty),
           {Editor::replace(guilty, assignment)});
  }

  void save_for_backward(const Stmt& guilty) {
    if (guilty.kind != Stmt::Kind::Assign || guilty.exprs[0].kind != Expr::Kind::Attribute ||
        guilty.exprs[0].parts[0].kind != Expr::Kind::Name || growth_.id != Cause::CycleThroughContext)
      return;
    const Expr& attribute = guilty.exprs[0];
    const std::string call =
        fmt::format("{}.save_for_backward({})", attribute.parts[0].text, loop::print(guilty.exprs.back()));
    const std::string read = attribute.parts[0].text + ".saved_tensors[0]";
    Edits edits = change_expressions(
        [&](Expr& expr) {
          if (expr == attribute) expr = loop::parse_expression(read);
        },
        &guilty);
    edits.push_back(Editor::replace(guilty, call));
    proposals.push_back({fmt::format("{}, and read it as {}", call, read), std::move(edits)});
  }

  /// Keeps an in-place op from changing a tensor that a node has saved.
  void work_out_of_place(const Stmt& guilty) {
    if (guilty.exprs.empty()) return;
    Stmt changed = guilty;
    for (Expr& expr : changed.exprs) {
      loop::for_each_part(expr, [](Expr& part) {
        if (part.kind != Expr::Kind::Call) return;
        Expr& callee = part.parts[0];
        if (callee.kind == Expr::Kind::Attribute && callee.text.ends_with('_') &&
            callee.text != "requires_grad_")
          callee.text.pop_back();
      });
    }
    const Expr& first = guilty.exprs[0];
    if (guilty.kind == Stmt::Kind::Update) {
      changed = {.kind = Stmt::Kind::Assign,
                 .exprs = {first, {.kind = Expr::Kind::Binary, .op = guilty.op, .parts = changed.exprs}}};
    } else if (guilty.kind == Stmt::Kind::Expression && changed != guilty &&
               first.parts[0].kind == Expr::Kind::Attribute) {
      changed = {.kind = Stmt::Kind::Assign, .exprs = {first.parts[0].parts[0], changed.exprs[0]}};
    }
    replace(guilty, changed);
    if (first.kind == Expr::Kind::Subscript) read_copies(guilty);

    Edits edits;
    for_each_written([&](const Stmt& stmt) {
      static const std::regex kInPlace(R"(\binplace\s*=\s*True)");
      const std::string text(editor_.text_of(stmt));
      if (!stmt.is_compound() && std::regex_search(text, kInPlace))
        edits.push_back(Editor::replace(stmt, std::regex_replace(text, kInPlace, "inplace=False")));
    });
    if (!edits.empty()) proposals.push_back({"inplace=False in place of inplace=True", std::move(edits)});
  }

  /// Where a slice is assigned, the ops are given copies of the slices that they read.
  void read_copies(const Stmt& guilty) {
    const Expr& tensor = guilty.exprs[0].parts[0];
    const std::function<void(Expr&)> copy_reads = [&](Expr& expr) {
      for (Expr& part : expr.parts) copy_reads(part);
      if (expr.kind == Expr::Kind::Subscript && expr.parts[0] == tensor) expr = with_call(expr, "clone");
    };
    Edits everywhere;
    for_each_written([&](const Stmt& stmt) {
      if (stmt.is_compound() || stmt.exprs.empty()) return;
      Stmt changed = stmt;
      copy_reads(changed.exprs.back());
      if (&stmt == &guilty) replace(stmt, changed);
      if (changed != stmt) everywhere.push_back(Editor::replace(stmt, loop::print(changed)));
    });
    if (!everywhere.empty())
      proposals.push_back({fmt::format(".clone() each slice of {} that is read", loop::print(tensor)),
                           std::move(everywhere)});
  }

  /// The expressions of a statement whose values it stores.
  std::vector<Expr*> stored_values(Stmt& stmt) const {
    if (stmt.exprs.empty()) return {};
    Expr& last = stmt.exprs.back();
    const std::string target =
        stmt.kind == Stmt::Kind::Expression ? growth_.holder.value_or("") : loop::print(stmt.exprs[0]);
    const auto reads_target = [&](const Expr& expr) {
      bool reads = false;
      loop::for_each_part(expr, [&](const Expr& part) {
        reads |= part.text == growth_.holder || loop::print(part) == target;
      });
      return reads;
    };
    std::vector<Expr*> found;
    const std::function<void(Expr&)> add = [&](Expr& expr) {
      using enum Expr::Kind;
      if (expr.kind == Tuple || expr.kind == List || expr.kind == Dict ||
          (expr.kind == Binary && reads_target(expr))) {
        for (Expr& part : expr.parts) add(part);
      } else if (expr.kind > String && expr.text != growth_.holder && loop::print(expr) != target &&
                 found.size() < kMaxOperands) {
        found.push_back(&expr);
      }
    };
    if (stmt.kind != Stmt::Kind::Expression) {
      add(last);
    } else if (last.kind == Expr::Kind::Call) {
      for (Expr& argument : std::span(last.parts).subspan(1)) add(argument);
    }
    return found;
  }

  /// Each stored value in turn, and then all of them.
  void cut_stored_value(const Stmt& guilty) {
    Stmt copy = guilty;
    const std::size_t count = stored_values(copy).size();
    for (const Statements& methods :
         std::vector<Statements>{{"detach"}, {"item"}, {"clone"}, {"detach", "clone"}}) {
      for (std::size_t chosen = 0; chosen < (count > 1 ? count + 1 : count); ++chosen) {
        Stmt changed = guilty;
        const std::vector<Expr*> values = stored_values(changed);
        for (Expr* value : chosen < count ? std::span(values).subspan(chosen, 1) : std::span(values)) {
          for (const std::string& method : methods) *value = with_call(*value, method);
        }
        replace(guilty, changed);
      }
    }
  }

  const loop::Loop& loop_;
  Editor editor_;
  GrowthExplanation growth_;
  const std::vector<Carried>& carried_;
  const Stmt* guilty_ = nullptr;  ///< the statement in which the line that keeps the memory stands
  bool has_backward_ = false;
};

}  // namespace

std::vector<Proposal> propose_fixes(const loop::Program& program, const Report& report,
                                    const std::vector<Carried>& carried) {
  return Proposer(program, report, carried).proposals;
}

}  // namespace leakloop
