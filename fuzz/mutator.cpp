#include "fuzz/mutator.h"

#include "properties/generate/generator.h"
#include "properties/loop/edit.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"

namespace leakloop::fuzz {
namespace {

using generate::Random;
using loop::Expr;
using loop::Loop;
using loop::Place;
using loop::Stmt;

constexpr int kMaxStatements = 24;
constexpr int kAttempts = 20;

/// Mostly in the loop's own body; a place may be the end of its block.
Place somewhere(Loop& loop, Random& random) {
  if (random.percent(75)) return {&loop.body(), random.below(loop.body().size() + 1)};
  const std::vector<Place> places = loop::places(loop);
  return random.pick(places);
}

Place some_statement(Loop& loop, Random& random) {
  const std::vector<Place> places = loop::places(loop);
  return random.pick(places);
}

Expr* some_operand(Loop& loop, Random& random, bool (*wanted)(const Expr&)) {
  std::vector<Expr*> found = loop::operands(loop);
  std::erase_if(found, [&](const Expr* expr) { return !wanted(*expr); });
  return found.empty() ? nullptr : random.pick(found);
}

generate::Draft draft_at(Loop& loop, const Place& place, Random& random) {
  const std::vector<std::string> names = loop::bound_names(loop);
  return {random,
          generate::scope_at(loop, place),
          {names.begin(), names.end()},
          loop.statements.back().exprs[0].text};
}

void add_set_up(Loop& loop, const std::string& text) {
  const loop::Block added = generate::parse_drafted(text);
  loop.statements.insert(loop.statements.end() - 1, added.begin(), added.end());
}

void insert_statements(Loop& loop, Random& random) {
  const Place place = somewhere(loop, random);
  generate::Draft draft = draft_at(loop, place, random);
  for (int count = random.of({1, 1, 1, 2}); count > 0; --count) draft.statement();
  const generate::Addition addition = draft.take();
  const loop::Block added = generate::parse_drafted(addition.body);
  place.block->insert(place.iterator(), added.begin(), added.end());
  add_set_up(loop, addition.set_up);
}

/// Puts another tensor of the same shape where a variable is read.
void replace_variable(Loop& loop, Random& random) {
  Expr* read = some_operand(loop, random, [](const Expr& expr) { return expr.kind == Expr::Kind::Name; });
  if (read == nullptr) return;
  generate::Draft draft = draft_at(loop, {&loop.body(), random.below(loop.body().size() + 1)}, random);
  const generate::Variable* variable = draft.find(
      [&](const auto& v) { return v.name == read->text && v.kind == generate::Variable::Kind::Tensor; });
  if (variable == nullptr) return;
  draft.depth = random.between(0, 2);
  *read = generate::parse_drafted(draft.tensor(Dims(variable->shape)), loop.statements.back());
  add_set_up(loop, draft.take().set_up);
}

void move_statement(Loop& loop, Random& random) {
  const Place from = some_statement(loop, random);
  Stmt stmt = *from;
  if (random.percent(60) && from.block->size() > 1) from.replace({});
  const Place to = somewhere(loop, random);
  to.block->insert(to.iterator(), std::move(stmt));
}

void wrap_statements(Loop& loop, Random& random) {
  const Place place = somewhere(loop, random);
  const std::string& counter = loop.statements.back().exprs[0].text;
  Stmt wrapper = loop::parse_block(
      generate::fill(random.of({"if $ % 2 == 0: pass", "if $ % 3 == 1: pass", "if $ > 1: pass",
                                "with torch.no_grad(): pass # $", "for _ in range(2): pass # $",
                                "try: pass # $\nexcept RuntimeError: pass"}),
                     {counter}))[0];
  const auto first = place.iterator();
  const auto end = place.block->end() - (place.block == &loop.statements ? 1 : 0);  // never the loop itself
  const auto last = first + std::min<std::ptrdiff_t>(random.between(1, 3), end - first);
  wrapper.body.assign(first, last);
  place.block->insert(place.block->erase(first, last), std::move(wrapper));
}

void change_literal(Loop& loop, Random& random) {
  Expr* literal = some_operand(loop, random, [](const Expr& expr) {
    return expr.kind == Expr::Kind::Bool || expr.kind == Expr::Kind::Int;
  });
  if (literal == nullptr) return;
  if (literal->kind == Expr::Kind::Bool) {
    literal->integer ^= 1;
    return;
  }
  // Every occurrence, so that shapes go on agreeing.
  const std::int64_t before = literal->integer;
  const int after = random.between(0, 5);
  for (Expr* expr : loop::operands(loop)) {
    if (expr->kind == Expr::Kind::Int && expr->integer == before) expr->integer = after;
  }
}

void delete_statement(Loop& loop, Random& random) { some_statement(loop, random).replace({}); }

void delete_many(Loop& loop, Random& random) {
  const std::vector<Place> places = loop::places(loop);
  const int chance = random.of({10, 25, 50});
  for (std::size_t i = places.size(); i-- > 0;) {
    if (random.percent(chance)) places[i].replace({});
  }
}

/// Deletes every statement that binds a name which is never read.
void delete_unread(Loop& loop, Random& random) {
  loop::Names read;
  for (const Expr* expr : loop::operands(loop)) read.insert(expr->text);
  const std::vector<Place> places = loop::places(loop);
  const int chance = random.of({60, 90, 100});
  for (std::size_t i = places.size(); i-- > 0;) {
    const Stmt& stmt = *places[i];
    const bool unread = stmt.kind == Stmt::Kind::Assign && stmt.exprs[0].kind == Expr::Kind::Name &&
                        !read.contains(stmt.exprs[0].text);
    if (unread && random.percent(chance)) places[i].replace({});
  }
}

void unwrap_block(Loop& loop, Random& random) {
  const Place place = some_statement(loop, random);
  if (place->is_compound() && place->kind != Stmt::Kind::Class) place.replace(std::move(place->body));
}

void bypass_op(Loop& loop, Random& random) {
  Expr* outer = some_operand(loop, random, [](const Expr& expr) {
    return expr.kind == Expr::Kind::Call || expr.kind == Expr::Kind::Binary;
  });
  if (outer == nullptr) return;
  const Expr* inner = &random.pick(outer->parts);
  if (inner->kind == Expr::Kind::Attribute || inner->kind == Expr::Kind::Keyword) inner = inner->parts.data();
  *outer = Expr(*inner);
}

/// Drops `b = f(a)`, and lets its readers read another variable.
void bypass_variable(Loop& loop, Random& random) {
  const Place place = some_statement(loop, random);
  const std::vector<std::string> names = loop::bound_names(loop);
  if (place->kind != Stmt::Kind::Assign || place->exprs[0].kind != Expr::Kind::Name) return;
  const std::string name = place->exprs[0].text;
  std::vector<std::string> sources;
  std::ranges::copy_if(names, std::back_inserter(sources), [&](const std::string& other) {
    return other != name && loop::mentions(*place, other);
  });
  place.replace({});
  loop::rename(loop.statements, {{name, sources.empty() ? random.pick(names) : random.pick(sources)}});
}

std::string reduce(const Loop& original, std::size_t max_size, Random& random) {
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Loop loop = original;
    random.of({delete_many, delete_many, delete_unread, delete_statement, delete_statement, unwrap_block,
               bypass_op, bypass_variable})(loop, random);
    loop::remove_dependents(loop);
    loop::remove_unused_imports(loop);
    std::string text = loop::print(loop);
    if (text.size() <= max_size) return text;
  }
  return "";
}

}  // namespace

std::string finish_mutant(Loop loop, std::size_t max_size, Random& random) {
  // The first `for` at the top level is the loop, so none may stand in the set-up.
  for (std::size_t i = 0; i + 1 < loop.statements.size();) {
    const Place place{&loop.statements, i};
    if (place->kind == Stmt::Kind::For) {
      place.replace(std::move(place->body));
    } else {
      ++i;
    }
  }
  generate::add_imports(loop);
  loop::remove_dependents(loop);
  if (loop::count_statements(loop) > kMaxStatements) return "";
  std::string text = loop::print(generate::repair(std::move(loop), random).program.loop);
  return text.size() <= max_size ? text : "";
}

std::string mutate(std::string_view text, std::size_t max_size, std::uint64_t seed) {
  Random random(seed);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    std::string result;
    try {
      Loop loop = loop::parse(text);
      if (text.size() > max_size) return reduce(loop, max_size, random);
      if (attempt < kAttempts / 2 && random.percent(50)) {
        random.of({insert_statements, insert_statements, insert_statements, replace_variable,
                   replace_variable, move_statement, wrap_statements, change_literal, delete_statement,
                   delete_many, unwrap_block, bypass_op, bypass_variable})(loop, random);
        result = finish_mutant(std::move(loop), max_size, random);
        if (result.empty() || result == text) continue;
        return result;
      }
    } catch (const loop::Refusal&) {  // NOLINT(bugprone-empty-catch): start afresh
    }
    result = loop::print(generate::generate(random.next(), 3).program.loop);
    if (result.size() <= max_size) return result;
  }
  return "";
}

}  // namespace leakloop::fuzz
