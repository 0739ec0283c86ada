// Replaces an expression with one of its operands, drops its arguments, or puts a variable or a new tensor in
// its place.
//
//     y = torch.tanh(x @ w).sum(dim=0)    =>    y = torch.tanh(w)

#include "properties/loop/parser.h"
#include "properties/shrink/shrinking.h"

namespace leakloop::shrinker {
namespace {

using loop::Expr;
using Kind = Expr::Kind;

bool is_value(const Expr& expr) {
  return expr.kind != Kind::Keyword && expr.kind != Kind::Parameter && expr.kind != Kind::Slice &&
         expr.kind != Kind::Absent && expr.kind != Kind::Starred && expr.binding.builtin == nullptr;
}

std::vector<Expr> parts_of(const Expr& expr) {
  std::vector<Expr> found;
  if (!is_value(expr)) return found;
  for (const Expr& part : expr.parts) {
    if (is_value(part) && part.kind != Kind::Int) found.push_back(part);
    for (const Expr& inner : part.parts) {  // the owner of a method, or the entries of a list
      if (is_value(inner) && inner.kind != Kind::Int) found.push_back(inner);
    }
  }
  const bool has_list = expr.kind == Kind::Call || expr.kind == Kind::Tuple || expr.kind == Kind::List;
  for (std::size_t i = expr.kind == Kind::Call ? 1 : 0; has_list && i < expr.parts.size(); ++i) {
    Expr& shorter = found.emplace_back(expr);
    shorter.parts.erase(shorter.parts.begin() + static_cast<std::ptrdiff_t>(i));
  }
  return found;
}

}  // namespace

void bypass_ops(Shrinking& shrinking) {
  shrinking.replace_expressions(parts_of);
  static const std::vector<Expr> kFresh =
      loop::parse_expression("2, torch.rand(1), torch.rand(1, requires_grad=True)").parts;
  shrinking.replace_expressions([&](const Expr& expr) {
    std::vector<Expr> others;
    if (!is_value(expr) || expr.parts.empty() || expr.kind == Kind::Attribute) return others;
    for (const std::string& name : loop::bound_names(shrinking.loop()))
      others.push_back({.kind = Kind::Name, .text = name});
    others.insert(others.end(), kFresh.begin(), kFresh.end());
    return others;
  });
}

}  // namespace leakloop::shrinker
