#include "fuzz/mutations/mutations.h"

namespace leakloop::fuzz {

Mutant::Mutant(loop::Loop parent, const generate::Survey& surveyed, generate::Random& source,
               std::span<const int> weights)
    : loop(std::move(parent)), survey(surveyed), random(source), form_weights(weights) {
  // An expression's site is free until the loop is compiled, and stays with it when it moves.
  const std::vector<loop::Expr*> operands = loop::operands(loop);
  for (int i = 0; i < std::ssize(survey.tensors); ++i) operands[survey.tensors[i].index]->site = i + 1;
}

const generate::TensorOperand* Mutant::facts_of(const loop::Expr& expr) const {
  return expr.site > 0 ? &survey.tensors[expr.site - 1] : nullptr;
}

loop::Place Mutant::somewhere() {
  return random.percent(75) ? loop::Place{&loop.body(), random.below(loop.body().size() + 1)}
                            : some_statement();
}

loop::Place Mutant::some_statement() {
  std::vector<loop::Place> places = loop::places(loop);
  // A class holds nothing but its two methods, so nothing goes between them, and they stay where they are.
  std::vector<const loop::Block*> classes;
  for (const loop::Place& place : places) {
    if (place->kind == loop::Stmt::Kind::Class) classes.push_back(&place->body);
  }
  std::erase_if(places,
                [&](const loop::Place& place) { return std::ranges::count(classes, place.block) > 0; });
  return random.pick(places);
}

loop::Expr* Mutant::some_operand(bool (*wanted)(const loop::Expr&)) {
  std::vector<loop::Expr*> found = loop::operands(loop);
  std::erase_if(found, [&](const loop::Expr* expr) { return !wanted(*expr); });
  return found.empty() ? nullptr : random.pick(found);
}

generate::Draft Mutant::draft_at(const loop::Place& place) {
  loop::Names taken;
  loop::for_each_statement(loop.statements, [&](const loop::Stmt& stmt) {
    loop::add_bound_names(stmt, taken);
    for (const loop::Expr& expr : stmt.exprs) {
      if (expr.kind == loop::Expr::Kind::Parameter) taken.insert(expr.text);
    }
  });
  generate::Draft draft(random, generate::scope_at(loop, place, survey), std::move(taken),
                        loop.statements.back().exprs[0].text);
  draft.form_weights = form_weights;
  // A mutation should change one thing, so its expressions are shallow.
  draft.depth = random.between(1, 2);
  return draft;
}

void Mutant::insert(const loop::Place& place, const generate::Addition& addition) {
  const auto add = [](const loop::Place& before, const std::string& text) {
    if (text.empty()) return;
    loop::Block added = generate::parse_drafted(text);
    before.block->insert(before.iterator(), std::make_move_iterator(added.begin()),
                         std::make_move_iterator(added.end()));
  };
  add(place, addition.body);
  add({&loop.statements, place.block == &loop.statements ? place.index : loop.statements.size() - 1},
      addition.set_up);
}

}  // namespace leakloop::fuzz
