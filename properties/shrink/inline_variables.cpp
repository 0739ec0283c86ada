// Puts a variable's value, or another variable, where it is read.
//
//     x = w.exp()
//     x.backward()    =>    w.exp().backward()

#include "properties/shrink/shrinking.h"

namespace leakloop::shrinker {
namespace {

bool binds_one_name(const loop::Stmt& stmt) {
  return stmt.kind == loop::Stmt::Kind::Assign && stmt.exprs.size() == 2 &&
         stmt.exprs[0].kind == loop::Expr::Kind::Name;
}

}  // namespace

void inline_variables(Shrinking& shrinking) {
  shrinking.edit_statements([](loop::Loop& loop, const loop::Place& place) {
    if (!binds_one_name(*place)) return false;
    const std::vector<loop::Expr> exprs = place->exprs;
    place.replace({});
    std::vector<loop::Expr*> reads = loop::operands(loop);
    std::erase_if(reads, [&](const loop::Expr* expr) { return !expr->is_name(exprs[0].text); });
    // Copies of a whole expression would make a repro shorter in lines but harder to read.
    if (reads.size() > 1 && !exprs[1].parts.empty()) return false;
    for (loop::Expr* read : reads) *read = exprs[1];
    return true;
  });
  // What is only passed along can be any value.
  shrinking.edit_statements([](loop::Loop& loop, const loop::Place& place) {
    if (!binds_one_name(*place) && place->kind != loop::Stmt::Kind::Def) return false;
    const std::string name = place->exprs[0].text;
    place.replace({});
    for (loop::Expr* read : loop::operands(loop)) {
      if (read->is_name(name)) *read = {.kind = loop::Expr::Kind::Int, .integer = 1};
    }
    return true;
  });
  for (const std::string& other : loop::bound_names(shrinking.loop())) {
    shrinking.edit_statements([&](loop::Loop& loop, const loop::Place& place) {
      if (!binds_one_name(*place) || place->exprs[0].is_name(other)) return false;
      const std::string name = place->exprs[0].text;
      place.replace({});
      loop::rename(loop.statements, {{name, other}});
      return true;
    });
  }
}

}  // namespace leakloop::shrinker
