// Swaps an op for a plainer one.
//
//     y = torch.sigmoid(x @ w).mean()    =>    y = (x * w).exp().sum()

#include "properties/shrink/shrinking.h"

namespace leakloop::shrinker {
namespace {

using loop::Expr;
using Kind = Expr::Kind;

Expr call_method(const Expr& owner, const std::string& name, std::span<const Expr> arguments = {}) {
  Expr call{.kind = Kind::Call, .parts = {{.kind = Kind::Attribute, .text = name, .parts = {owner}}}};
  call.parts.insert(call.parts.end(), arguments.begin(), arguments.end());
  return call;
}

std::vector<Expr> plainer(const Expr& expr) {
  std::vector<Expr> found;
  if (expr.kind == Kind::Binary && expr.op > loop::Operator::Add) {
    for (const auto op : {loop::Operator::Add, loop::Operator::Mul}) found.emplace_back(expr).op = op;
  }
  if (expr.kind == Kind::Attribute && expr.parts[0].is_name("torch")) found.emplace_back(expr).text = "rand";
  if (expr.kind != Kind::Call || expr.parts[0].kind != Kind::Attribute) return found;

  const Expr& callee = expr.parts[0];
  const bool is_function = callee.binding.builtin != nullptr;
  if (is_function &&
      (expr.parts.size() < 2 || expr.parts[1].kind == Kind::Int || expr.parts[1].kind == Kind::Keyword))
    return found;
  const Expr& subject = is_function ? expr.parts[1] : callee.parts[0];
  for (const char* name : {"sum", "exp", "sin", "exp_"}) found.push_back(call_method(subject, name));
  if (is_function) found.push_back(call_method(subject, callee.text, std::span(expr.parts).subspan(2)));
  return found;
}

}  // namespace

void simplify_ops(Shrinking& shrinking) { shrinking.replace_expressions(plainer); }

}  // namespace leakloop::shrinker
