#include "properties/fixes/fixes.h"

#include "properties/loop/edit.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"

namespace leakloop {
namespace {

using loop::Expr;
using loop::Loop;
using loop::Stmt;

constexpr std::size_t kMaxOperands = 4;

struct Candidate {
  std::string change;
  Loop loop;
};

bool calls_method(const Expr& expr, std::string_view name) {
  return expr.kind == Expr::Kind::Call && expr.parts[0].kind == Expr::Kind::Attribute &&
         expr.parts[0].text == name;
}

bool differentiates(const Loop& loop) {
  bool found = false;
  loop::for_each_expression(loop.statements, [&](const Expr& expr) {
    found |= calls_method(expr, "backward") || calls_method(expr, "grad");
  });
  return found;
}

/// The candidates for one loop, the most usual first.
class Proposals {
 public:
  Proposals(const Loop& loop, const GrowthExplanation& growth) : loop_(loop), growth_(growth) {
    Loop copy = loop;
    const std::vector<loop::Place> places = loop::places(copy);
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (places[i]->position.line == growth.line && !places[i]->is_compound()) guilty_ = i;
    }
    const bool is_state = growth.id == Cause::StateWithRetainGraph || growth.id == Cause::StateWithGraph ||
                          growth.id == Cause::StateThroughBackward;
    // Cutting the stored value would also cut a state off from the step's own backward.
    if (is_state) detach_state();
    if (guilty_) {
      remove_hook(*places[*guilty_]);
      save_for_backward(*places[*guilty_]);
    }
    if (growth.id == Cause::GraphOnGrad || growth.id == Cause::CycleThroughGrad) clear_gradients();
    if (guilty_) cut_stored_value(*places[*guilty_]);
    if (!is_state) detach_state();
    if (!differentiates(loop)) evaluate_without_grad();
  }

  std::vector<Candidate> candidates;

 private:
  loop::Place guilty_in(Loop& copy) const { return loop::places(copy)[guilty_.value_or(0)]; }

  void append(const std::string& statement, const std::string& note, Loop copy) {
    for (Stmt& stmt : loop::parse_block(statement)) copy.body().push_back(std::move(stmt));
    candidates.push_back({statement + " at the end of each iteration" + note, std::move(copy)});
  }

  void detach_state() {
    if (!growth_.holder) return;
    const std::string statement = fmt::format("{0} = {0}.detach()", *growth_.holder);
    Loop plain = loop_;
    loop::for_each_expression(plain.statements, [](Expr& expr) {
      std::erase_if(expr.parts, [](const Expr& part) {
        return part.kind == Expr::Kind::Keyword && part.text == "retain_graph";
      });
    });
    if (plain != loop_) append(statement, ", and drop retain_graph", std::move(plain));
    append(statement, "", loop_);
  }

  void clear_gradients() {
    std::string leaves;
    loop::for_each_statement(loop_.statements, [&](const Stmt& stmt) {
      if (stmt.kind != Stmt::Kind::Assign || stmt.exprs[0].kind != Expr::Kind::Name) return;
      const std::string& name = stmt.exprs[0].text;
      const std::string value = loop::print(stmt.exprs.back());
      const bool is_optimizer =
          calls_method(stmt.exprs.back(), "SGD") || calls_method(stmt.exprs.back(), "Adam");
      if (is_optimizer || name == growth_.holder) append(name + ".zero_grad()", "", loop_);
      if (value.find("requires_grad") == std::string::npos) return;
      leaves += (leaves.empty() ? "" : "; ") + name + ".grad = None";
    });
    if (!leaves.empty()) append(leaves, "", loop_);
  }

  void remove_hook(const Stmt& guilty) {
    if (guilty.exprs.empty() || !calls_method(guilty.exprs.back(), "register_hook")) return;
    Loop copy = loop_;
    const loop::Place place = guilty_in(copy);
    const std::string handle = guilty.kind == Stmt::Kind::Assign ? loop::print(guilty.exprs[0]) : "handle";
    *place = loop::parse_block(handle + " = " + loop::print(guilty.exprs.back()))[0];
    const std::string note = guilty.kind == Stmt::Kind::Assign ? "" : ", after " + loop::print(*place);
    append(handle + ".remove()", note, std::move(copy));
  }

  void save_for_backward(const Stmt& guilty) {
    if (guilty.kind != Stmt::Kind::Assign || guilty.exprs[0].kind != Expr::Kind::Attribute ||
        guilty.exprs[0].parts[0].kind != Expr::Kind::Name)
      return;
    const Expr& attribute = guilty.exprs[0];
    const std::string call =
        fmt::format("{}.save_for_backward({})", attribute.parts[0].text, loop::print(guilty.exprs.back()));
    const std::string read = attribute.parts[0].text + ".saved_tensors[0]";
    Loop copy = loop_;
    *guilty_in(copy) = loop::parse_block(call)[0];
    loop::for_each_expression(copy.statements, [&](Expr& expr) {
      if (expr == attribute) expr = loop::parse_expression(read);
    });
    candidates.push_back({fmt::format("{}, and read it as {}", call, read), std::move(copy)});
  }

  /// The expressions of a statement whose values it stores.
  std::vector<Expr*> stored_values(Stmt& stmt) const {
    if (stmt.exprs.empty()) return {};
    Expr& last = stmt.exprs.back();
    std::vector<Expr*> found;
    const std::function<void(Expr&)> add = [&](Expr& expr) {
      if (expr.kind == Expr::Kind::Tuple || expr.kind == Expr::Kind::List ||
          (expr.kind == Expr::Kind::Binary && growth_.holder &&
           loop::mentions({.exprs = {expr}}, *growth_.holder))) {
        for (Expr& part : expr.parts) add(part);
      } else if (expr.kind > Expr::Kind::String && expr.text != growth_.holder &&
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

  void cut_stored_value(Stmt guilty) {
    const std::size_t count = stored_values(guilty).size();
    for (const auto& methods :
         std::vector<std::vector<std::string>>{{"detach"}, {"item"}, {"clone"}, {"detach", "clone"}}) {
      for (std::size_t i = 0; i < count; ++i) {
        Loop copy = loop_;
        const loop::Place place = guilty_in(copy);
        Expr& value = *stored_values(*place)[i];
        for (const std::string& method : methods) {
          value = {.kind = Expr::Kind::Call,
                   .parts = {{.kind = Expr::Kind::Attribute, .text = method, .parts = {value}}}};
        }
        std::string change = loop::print(*place);
        candidates.push_back({std::move(change), std::move(copy)});
      }
    }
  }

  void evaluate_without_grad() {
    Loop copy = loop_;
    loop::Block guard = loop::parse_block("with torch.no_grad(): pass");
    guard[0].body = std::move(copy.body());
    copy.body() = std::move(guard);
    candidates.push_back({"with torch.no_grad(): around the loop's body", std::move(copy)});
  }

  const Loop& loop_;
  const GrowthExplanation& growth_;
  std::optional<std::size_t> guilty_;  ///< among the places
};

}  // namespace

std::optional<Fix> find_fix(const loop::Program& program, const Report& report, Target& target,
                            CheckOptions options) {
  if (!report.growth) return std::nullopt;
  options.explain_growth = false;
  options.invariants = Invariants::standard();
  // The search as a whole may cost about as much as one long check.
  std::int64_t allowance = options.budget.work / 4;

  std::optional<Fix> best;
  Fix least{"", Verdict::Grows, report.bytes_per_iteration, report.nodes_per_iteration};
  for (Candidate& candidate : Proposals(program.loop, *report.growth).candidates) {
    if (allowance <= 0) break;
    try {
      const Report rerun = check(loop::compile(std::move(candidate.loop)), target, options);
      allowance -= rerun.trace.last.operations + rerun.prediction.trace.last.operations;
      Fix fix{candidate.change, rerun.verdict, rerun.bytes_per_iteration, rerun.nodes_per_iteration};
      if (fix.verdict == Verdict::Steady) return fix;
      const bool is_less = fix.bytes_per_iteration <= least.bytes_per_iteration &&
                           fix.nodes_per_iteration <= least.nodes_per_iteration &&
                           fix.bytes_per_iteration + fix.nodes_per_iteration <
                               least.bytes_per_iteration + least.nodes_per_iteration;
      if (fix.verdict == Verdict::Grows && is_less) best = least = fix;
    } catch (const loop::Refusal&) {  // NOLINT(bugprone-empty-catch): the change does not apply here
    }
  }
  return best;
}

}  // namespace leakloop
