// Mutations that only take away. They keep the corpus small, and are all that libFuzzer's minimiser gets.

#include "fuzz/mutations/mutations.h"
#include "properties/loop/edit.h"
#include "properties/loop/parser.h"

namespace leakloop::fuzz {

void delete_statement(Mutant& mutant) { mutant.some_statement().replace({}); }

void delete_many(Mutant& mutant) {
  const std::vector<loop::Place> places = loop::places(mutant.loop);
  const int chance = mutant.random.of({10, 25, 50});
  for (std::size_t i = places.size(); i-- > 0;) {
    if (mutant.random.percent(chance)) places[i].replace({});
  }
}

/// Deletes every statement that binds a name which is never read.
void delete_unread(Mutant& mutant) {
  loop::Names read;
  for (const loop::Expr* expr : loop::operands(mutant.loop)) read.insert(expr->text);
  const std::vector<loop::Place> places = loop::places(mutant.loop);
  const int chance = mutant.random.of({60, 90, 100});
  for (std::size_t i = places.size(); i-- > 0;) {
    const loop::Stmt& stmt = *places[i];
    const bool unread = stmt.kind == loop::Stmt::Kind::Assign &&
                        stmt.exprs[0].kind == loop::Expr::Kind::Name && !read.contains(stmt.exprs[0].text);
    if (unread && mutant.random.percent(chance)) places[i].replace({});
  }
}

/// Replaces a computed tensor by a part of it that has the same shape, or by a new leaf.
void simplify_expression(Mutant& mutant) {
  std::vector<loop::Expr*> computed = loop::operands(mutant.loop);
  std::erase_if(computed, [&](const loop::Expr* expr) { return mutant.facts_of(*expr) == nullptr; });
  // The more tensors there are within an expression, the more there is to gain.
  std::vector<int> weights;
  for (const loop::Expr* expr : computed) {
    weights.push_back(-1);
    loop::for_each_part(
        *expr, [&](const loop::Expr& part) { weights.back() += mutant.facts_of(part) != nullptr ? 1 : 0; });
  }
  if (std::ranges::count(weights, 0) == std::ssize(weights)) return;
  loop::Expr& whole = *computed[mutant.random.weighted(weights)];
  const generate::Variable& value = mutant.facts_of(whole)->variable;
  std::vector<const loop::Expr*> alike;
  loop::for_each_part(whole, [&](const loop::Expr& part) {
    const generate::TensorOperand* facts = mutant.facts_of(part);
    if (&part != &whole && facts != nullptr && facts->variable.shape == value.shape &&
        facts->variable.tracked == value.tracked)
      alike.push_back(&part);
  });
  whole = !alike.empty() && mutant.random.percent(50)
              ? loop::Expr(*mutant.random.pick(alike))
              : loop::parse_expression(
                    generate::fill(value.tracked ? "torch.rand($, requires_grad=True) + 1" : "torch.rand($)",
                                   {generate::sizes(value.shape)}));
}

void take_away(Mutant& mutant) {
  if (mutant.random.percent(45)) return simplify_expression(mutant);
  if (mutant.random.percent(25))
    return mutant.random.of({unwrap_block, delete_statement, delete_unread})(mutant);
  loop::Block& body = mutant.loop.body();
  // What comes after the statement that was new seldom matters.
  const auto first = body.begin() + static_cast<std::ptrdiff_t>(mutant.random.below(body.size()));
  body.erase(first, mutant.random.percent(30) && first != body.begin() ? body.end() : first + 1);
}

void unwrap_block(Mutant& mutant) {
  const loop::Place place = mutant.some_statement();
  if (place->is_compound() && place->kind != loop::Stmt::Kind::Class) place.replace(std::move(place->body));
}

void bypass_op(Mutant& mutant) {
  loop::Expr* outer = mutant.some_operand([](const loop::Expr& expr) {
    return expr.kind == loop::Expr::Kind::Call || expr.kind == loop::Expr::Kind::Binary;
  });
  if (outer == nullptr) return;
  const loop::Expr* inner = &mutant.random.pick(outer->parts);
  if (inner->kind == loop::Expr::Kind::Attribute || inner->kind == loop::Expr::Kind::Keyword)
    inner = inner->parts.data();
  *outer = loop::Expr(*inner);
}

/// Drops `b = f(a)`, and lets its readers read another variable.
void bypass_variable(Mutant& mutant) {
  const loop::Place place = mutant.some_statement();
  const std::vector<std::string> names = loop::bound_names(mutant.loop);
  if (place->kind != loop::Stmt::Kind::Assign || place->exprs[0].kind != loop::Expr::Kind::Name) return;
  const std::string name = place->exprs[0].text;
  std::vector<std::string> sources;
  std::ranges::copy_if(names, std::back_inserter(sources), [&](const std::string& other) {
    return other != name && loop::mentions(*place, other);
  });
  place.replace({});
  loop::rename(mutant.loop.statements,
               {{name, sources.empty() ? mutant.random.pick(names) : mutant.random.pick(sources)}});
}

}  // namespace leakloop::fuzz
