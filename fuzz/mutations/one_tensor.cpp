// A deep bug needs several things to meet on one tensor. New random statements seldom touch the tensor that
// makes a loop rare, so these mutations choose a tensor first, and then do one more thing to it:
//
//     y = Op.apply(x[0]).sum()     ->     t = Op.apply(x[0])
//                                         t.retain_grad()
//                                         y = t.sum()

#include "fuzz/mutations/mutations.h"
#include "properties/loop/parser.h"

namespace leakloop::fuzz {
namespace {

using loop::Expr;

/// An expression that is a tensor, and the statement that evaluates it.
struct Occurrence {
  loop::Place place;
  Expr* expr = nullptr;
  const generate::TensorOperand* facts = nullptr;
};

/// Leaves out what is evaluated later or not at all, which no statement before it could compute.
void find_occurrences(const Mutant& mutant, const loop::Place& place, Expr& expr,
                      std::vector<Occurrence>& found) {
  if (const generate::TensorOperand* facts = mutant.facts_of(expr)) found.push_back({place, &expr, facts});
  if (expr.kind == Expr::Kind::Lambda || expr.kind == Expr::Kind::Conditional) return;
  for (Expr& part : expr.parts) find_occurrences(mutant, place, part, found);
}

/// Mostly the operands and the result of the expression that makes the loop rare; otherwise all the tensors.
std::vector<Occurrence> candidates_of(Mutant& mutant) {
  std::vector<Occurrence> found;
  for (const loop::Place& place : loop::places(mutant.loop)) {
    for (Expr& expr : place->exprs) find_occurrences(mutant, place, expr, found);
  }
  const auto is_elsewhere = [&](const Occurrence& each) {
    return each.facts->site != mutant.rare_site && each.facts->user_site != mutant.rare_site;
  };
  if (mutant.rare_site != 0 && mutant.random.percent(75) && !std::ranges::all_of(found, is_elsewhere))
    std::erase_if(found, is_elsewhere);
  return found;
}

/// Each unusual thing about a tensor doubles its chance.
std::optional<Occurrence> some_occurrence(Mutant& mutant) {
  const std::vector<Occurrence> found = candidates_of(mutant);
  if (found.empty()) return std::nullopt;
  std::vector<int> weights;
  for (const Occurrence& each : found) {
    const generate::Variable& variable = each.facts->variable;
    weights.push_back((variable.tracked ? (variable.parameter ? 2 : 6) : 1) << each.facts->rarity);
  }
  return found[mutant.random.weighted(weights)];
}

/// Makes the tensor the draft's focus. If it has no name, it gets one in a statement of its own.
void focus_on(Occurrence& occurrence, generate::Draft& draft) {
  generate::Variable variable = occurrence.facts->variable;
  if (occurrence.expr->kind != Expr::Kind::Name) {
    const Expr name{.kind = Expr::Kind::Name, .text = draft.fresh_name("t"), .site = occurrence.expr->site};
    loop::Stmt binding{.kind = loop::Stmt::Kind::Assign,
                       .exprs = {{.kind = Expr::Kind::Name, .text = name.text}}};
    binding.exprs.push_back(std::exchange(*occurrence.expr, name));
    // Moving a statement leaves its expressions where they are.
    occurrence.place.block->insert(occurrence.place.iterator(), std::move(binding));
    ++occurrence.place.index;
  }
  draft.focus = variable.name = occurrence.expr->text;
  draft.declare(std::move(variable));
}

/// Draws text until it uses the focus, and gives up after a few tries.
template <class Write>
generate::Addition draft_with_focus(const generate::Draft& start, const Write& write) {
  constexpr int kTries = 6;
  for (int tries = 0; tries < kTries; ++tries) {
    generate::Draft draft = start;
    draft.choose_features();
    write(draft);
    if (generate::Addition addition = draft.take(); addition.body.find(start.focus) != std::string::npos)
      return addition;
  }
  return {};
}

}  // namespace

void extend_tensor(Mutant& mutant) {
  std::optional<Occurrence> chosen = some_occurrence(mutant);
  if (!chosen) return;
  generate::Draft start = mutant.draft_at(chosen->place);
  focus_on(*chosen, start);
  loop::Place place = chosen->place;
  const bool may_follow = place->kind != loop::Stmt::Kind::Return && place.block != &mutant.loop.statements;
  if (may_follow && mutant.random.percent(50))
    place.index = mutant.random.percent(60)
                      ? place.index + 1
                      : place.index + 1 + mutant.random.below(place.block->size() - place.index);
  const int count = mutant.random.of({1, 1, 1, 2});
  mutant.insert(place, draft_with_focus(start, [&](generate::Draft& draft) {
                  for (int i = 0; i < count; ++i) draft.statement();
                }));
}

void pass_through_op(Mutant& mutant) {
  std::optional<Occurrence> chosen = some_occurrence(mutant);
  if (!chosen) return;
  generate::Draft start = mutant.draft_at(chosen->place);
  focus_on(*chosen, start);
  const std::string result = start.fresh_name("t");
  const generate::Addition addition = draft_with_focus(start, [&](generate::Draft& draft) {
    const Dims& shape = chosen->facts->variable.shape;
    draft.depth = 2;
    draft.bind(shape, [&] { return draft.composed_tensor(shape); }, result);
  });
  if (addition.body.empty()) return;
  chosen->expr->text = result;
  mutant.insert(chosen->place, addition);
}

/// The forms' views mostly change the shape, and so would not fit where the tensor stands. A view seldom
/// spoils a loop, so about two tensors become one.
void view_tensors(Mutant& mutant) {
  const std::vector<Occurrence> found = candidates_of(mutant);
  // Inner expressions go first, because an outer one moves.
  for (std::size_t i = found.size(); i-- > 0;) {
    if (mutant.random.below(found.size() + 1) >= 2) continue;
    Expr& viewed = *found[i].expr;
    const int site = viewed.site;
    Expr view{.kind = Expr::Kind::Subscript, .site = site};
    view.parts.push_back(std::move(viewed));
    view.parts.push_back({.kind = Expr::Kind::Ellipsis});
    viewed = std::move(view);
  }
}

/// Makes one operand the tensor that another is, so that what the loop does to the two meets.
void swap_in_tensor(Mutant& mutant) {
  std::optional<Occurrence> chosen = some_occurrence(mutant);
  if (!chosen) return;
  generate::Draft draft = mutant.draft_at(chosen->place);
  focus_on(*chosen, draft);
  std::vector<Occurrence> others;
  for (loop::Place place = chosen->place; place.index < place.block->size(); ++place.index) {
    for (Expr& expr : place->exprs) find_occurrences(mutant, place, expr, others);
  }
  std::erase_if(others, [&](const Occurrence& other) {
    return other.facts->variable.shape != chosen->facts->variable.shape || other.expr->is_name(draft.focus);
  });
  if (!others.empty()) *mutant.random.pick(others).expr = Expr(*chosen->expr);
}

void checkpoint_expression(Mutant& mutant) {
  const std::optional<Occurrence> chosen = some_occurrence(mutant);
  if (!chosen || chosen->expr->kind == Expr::Kind::Name) return;
  std::vector<std::string> inputs;
  loop::for_each_part(*chosen->expr, [&](const Expr& part) {
    if (part.kind == Expr::Kind::Name && mutant.facts_of(part) != nullptr) inputs.push_back(part.text);
  });
  const std::string input = inputs.empty() ? "" : mutant.random.pick(inputs);
  // Later mutations can reach into a `def`, and not into a lambda.
  const std::string function = mutant.draft_at(chosen->place).fresh_name("f");
  loop::Stmt def = loop::parse_block(generate::fill("def $($): return 0", {function, input}))[0];
  def.body[0].exprs[0] = std::exchange(
      *chosen->expr, loop::parse_expression(generate::fill("checkpoint($, $use_reentrant=False)",
                                                           {function, input.empty() ? "" : input + ", "})));
  chosen->place.block->insert(chosen->place.iterator(), std::move(def));
}

}  // namespace leakloop::fuzz
