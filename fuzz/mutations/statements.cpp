// Mutations that add and rearrange statements, wherever they may fall.

#include "fuzz/mutations/mutations.h"
#include "properties/loop/parser.h"

namespace leakloop::fuzz {

void insert_statements(Mutant& mutant) {
  const loop::Place place = mutant.somewhere();
  generate::Draft draft = mutant.draft_at(place);
  for (int count = mutant.random.of({1, 1, 1, 2}); count > 0; --count) draft.statement();
  mutant.insert(place, draft.take());
}

/// The copy comes later in the same block, so that it finds what the original has left.
void repeat_statement(Mutant& mutant) {
  loop::Place place = mutant.some_statement();
  loop::Stmt copy = *place;
  if (place.block != &mutant.loop.statements)
    place.index += 1 + mutant.random.below(place.block->size() - place.index);
  place.block->insert(place.iterator(), std::move(copy));
}

void move_statement(Mutant& mutant) {
  const loop::Place from = mutant.some_statement();
  loop::Stmt stmt = *from;
  if (mutant.random.percent(60) && from.block->size() > 1) from.replace({});
  const loop::Place to = mutant.somewhere();
  to.block->insert(to.iterator(), std::move(stmt));
}

void enclose_statements(Mutant& mutant) {
  const loop::Place place = mutant.somewhere();
  const auto first = place.iterator();
  const auto end =
      place.block->end() - (place.block == &mutant.loop.statements ? 1 : 0);  // never the loop itself
  const auto last = first + std::min<std::ptrdiff_t>(mutant.random.between(1, 3), end - first);
  if (first == last) return;
  generate::Draft draft = mutant.draft_at(place);
  loop::Block enclosed(std::make_move_iterator(first), std::make_move_iterator(last));
  place.block->erase(first, last);

  const std::string placeholder = draft.fresh_name("enclosed");
  if (mutant.random.percent(75)) {
    draft.enclose(placeholder);
  } else {
    draft.line(generate::fill(mutant.random.of({"for _ in range(2): $", "try: $\nexcept RuntimeError: pass"}),
                              {placeholder}));
  }
  mutant.insert(place, draft.take());
  loop::for_each_statement(mutant.loop.statements, [&](loop::Stmt& stmt) {
    if (stmt.body.size() == 1 && !stmt.body[0].exprs.empty() && stmt.body[0].exprs[0].is_name(placeholder))
      stmt.body = std::exchange(enclosed, {});
  });
}

void change_literal(Mutant& mutant) {
  loop::Expr* literal = mutant.some_operand([](const loop::Expr& expr) {
    return expr.kind == loop::Expr::Kind::Bool || expr.kind == loop::Expr::Kind::Int;
  });
  if (literal == nullptr) return;
  if (literal->kind == loop::Expr::Kind::Bool) {
    literal->integer ^= 1;
    return;
  }
  // Every occurrence, so that shapes go on agreeing.
  const std::int64_t before = literal->integer;
  // A small number is a dimension or an index. A large one is a size, which matters near the allocator's
  // limits.
  const std::int64_t after =
      before < 100 ? mutant.random.between(0, 5) : before / 4 * mutant.random.of({2, 3, 6, 8});
  for (loop::Expr* expr : loop::operands(mutant.loop)) {
    if (expr->kind == loop::Expr::Kind::Int && expr->integer == before) expr->integer = after;
  }
}

/// Changes whether a backward pass frees the graph, retains it, or creates another.
void change_backward(Mutant& mutant) {
  loop::Expr* call = mutant.some_operand([](const loop::Expr& expr) {
    return expr.kind == loop::Expr::Kind::Call &&
           (expr.parts[0].text == "backward" || expr.parts[0].text == "grad");
  });
  if (call == nullptr) return;
  std::erase_if(call->parts, [](const loop::Expr& part) {
    return part.text == "retain_graph" || part.text == "create_graph";
  });
  const loop::Expr options =
      loop::parse_expression(mutant.random.of({"f()", "f(retain_graph=True)", "f(create_graph=True)"}));
  call->parts.insert(call->parts.end(), options.parts.begin() + 1, options.parts.end());
}

}  // namespace leakloop::fuzz
