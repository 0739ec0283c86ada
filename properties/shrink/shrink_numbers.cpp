// Makes sizes and periods smaller: all occurrences of a number together, as shapes must agree, then each
// alone.
//
//     x = torch.rand(8, 32) @ torch.rand(32, 4)    =>    x = torch.rand(1, 1) @ torch.rand(1, 1)

#include "properties/shrink/shrinking.h"

namespace leakloop::shrinker {
namespace {

using loop::Expr;

std::set<std::int64_t> smaller_than(std::int64_t value) {
  std::set<std::int64_t> candidates{1, 2, value / 2, value - value / 4};
  std::erase_if(candidates, [&](std::int64_t candidate) { return candidate >= value || candidate < 1; });
  return candidates;
}

/// Sets the integers for which `matches` holds.
template <class Matches>
bool set_all(Shrinking& shrinking, std::int64_t value, Matches matches) {
  loop::Loop candidate = shrinking.loop();
  for (Expr* expr : loop::operands(candidate)) {
    if (expr->kind == Expr::Kind::Int && matches(expr->integer)) expr->integer = value;
  }
  return shrinking.attempt(std::move(candidate));
}

}  // namespace

void shrink_numbers(Shrinking& shrinking) {
  set_all(shrinking, 1, [](std::int64_t value) { return value > 1; });
  std::set<std::int64_t, std::greater<>> values;
  loop::for_each_expression(shrinking.loop().statements,
                            [&](const Expr& expr) { values.insert(expr.integer); });
  for (const std::int64_t value : values) {
    for (const std::int64_t smaller : smaller_than(value)) {
      if (set_all(shrinking, smaller, [&](std::int64_t other) { return other == value; })) break;
    }
  }
  shrinking.replace_expressions([](const Expr& expr) {
    std::vector<Expr> found;
    if (expr.kind != Expr::Kind::Int) return found;
    for (const std::int64_t smaller : smaller_than(expr.integer)) found.emplace_back(expr).integer = smaller;
    return found;
  });
}

}  // namespace leakloop::shrinker
