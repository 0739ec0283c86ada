// Puts a function's body in the place of a call.
//
//     def f(x):
//         y = x.exp()          y = w.exp()
//         return y * 2    =>   z = y * 2
//     z = f(w)

#include "properties/shrink/shrinking.h"

namespace leakloop::shrinker {
namespace {

using loop::Expr;
using loop::Stmt;

/// The body with the call's arguments for the parameters. Empty if they do not match.
loop::Block instantiate(const Stmt& def, const Expr& call) {
  std::map<std::string, Expr> arguments;
  for (std::size_t i = 1; i < def.exprs.size(); ++i) {
    const Expr& parameter = def.exprs[i];
    const bool given = i < call.parts.size() && call.parts[i].kind != Expr::Kind::Keyword;
    if (!given && parameter.parts.empty()) return {};
    arguments[parameter.text] = given ? call.parts[i] : parameter.parts[0];
  }
  loop::Block body = def.body;
  std::vector<Expr*> reads;
  loop::for_each_expression(body, [&](Expr& expr) {
    if (expr.kind == Expr::Kind::Name && arguments.contains(expr.text)) reads.push_back(&expr);
  });
  for (Expr* read : reads) *read = Expr(arguments[read->text]);
  return body;
}

/// Replaces the first call in this statement.
bool inline_call(const Stmt& def, const loop::Place& place) {
  Expr* call = nullptr;
  for (Expr& expr : place->exprs) {
    loop::for_each_part(expr, [&](Expr& part) {
      if (call == nullptr && part.kind == Expr::Kind::Call && part.parts[0].is_name(def.exprs[0].text))
        call = &part;
    });
  }
  loop::Block body = call != nullptr ? instantiate(def, *call) : loop::Block();
  if (body.empty()) return false;
  *call = {.kind = Expr::Kind::None};
  if (body.back().kind == Stmt::Kind::Return) {
    if (!body.back().exprs.empty()) *call = body.back().exprs[0];
    body.pop_back();
  }
  body.push_back(*place);
  place.replace(std::move(body));
  return true;
}

/// `(lambda x: x.exp())(w)` => `w.exp()`
std::vector<Expr> inline_lambda(const Expr& call) {
  if (call.kind != Expr::Kind::Call || call.parts[0].kind != Expr::Kind::Lambda) return {};
  const std::vector<Expr>& parts = call.parts[0].parts;
  Stmt def{.kind = Stmt::Kind::Def,
           .exprs = {Expr{}},
           .body = {{.kind = Stmt::Kind::Return, .exprs = {parts.back()}}}};
  def.exprs.insert(def.exprs.end(), parts.begin(), parts.end() - 1);
  const loop::Block body = instantiate(def, call);
  return body.empty() ? std::vector<Expr>() : body[0].exprs;
}

/// Turns a custom Function into a plain one that does its forward, with a variable for each attribute of ctx.
bool flatten_class(loop::Loop& loop, Stmt& type) {
  const Expr name = type.exprs[0];
  if (type.body.empty()) return false;
  Stmt def = type.body[0];
  if (def.exprs.size() < 2 || !def.exprs[0].is_name("forward")) return false;
  const std::string context = def.exprs[1].text;
  def.exprs.erase(def.exprs.begin());
  def.exprs[0] = name;
  type = std::move(def);
  loop::for_each_expression(loop.statements, [&](Expr& expr) {
    if (expr.kind != Expr::Kind::Attribute) return;
    if (expr.parts[0].is_name(context)) {
      expr = {.kind = Expr::Kind::Name, .text = context + "_" + expr.text};
    } else if (expr.parts[0].is_name(name.text)) {
      expr = name;
    }
  });
  return true;
}

}  // namespace

void inline_functions(Shrinking& shrinking) {
  shrinking.replace_expressions(inline_lambda);
  shrinking.edit_statements([](loop::Loop& loop, const loop::Place& definition) {
    if (definition->kind == Stmt::Kind::Class && !flatten_class(loop, *definition)) return false;
    if (definition->kind != Stmt::Kind::Def) return false;
    const Stmt def = std::move(*definition);
    definition.replace({});
    bool inlined = false;
    // A block that grows moves the blocks inside it, so the places are found anew each time.
    for (std::size_t i = loop::places(loop).size(); i-- > 0;)
      inlined |= inline_call(def, loop::places(loop)[i]);
    return inlined;
  });
}

}  // namespace leakloop::shrinker
