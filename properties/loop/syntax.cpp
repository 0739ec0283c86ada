#include "properties/loop/syntax.h"

#include <array>

namespace leakloop::loop {
namespace {

struct OperatorInfo {
  std::string_view spelling;
  int precedence;
};

constexpr auto kOperators = std::to_array<OperatorInfo>({
    {"or", 1}, {"and", 2}, {"not", 3},    {"<", 4},  {"<=", 4},     {">", 4}, {">=", 4}, {"==", 4},
    {"!=", 4}, {"in", 4},  {"not in", 4}, {"is", 4}, {"is not", 4}, {"+", 5}, {"-", 5},  {"*", 6},
    {"/", 6},  {"//", 6},  {"%", 6},      {"@", 6},  {"-", 7},      {"+", 7}, {"**", 8},
});

}  // namespace

std::string_view spelling(Operator op) { return kOperators[static_cast<std::size_t>(op)].spelling; }

int precedence(Operator op) { return kOperators[static_cast<std::size_t>(op)].precedence; }

bool operator==(const Expr& a, const Expr& b) {
  return a.kind == b.kind && a.op == b.op && a.text == b.text && a.integer == b.integer && a.parts == b.parts;
}

bool operator==(const Stmt& a, const Stmt& b) {
  return a.kind == b.kind && a.op == b.op && a.text == b.text && a.exprs == b.exprs && a.body == b.body &&
         a.orelse == b.orelse;
}

}  // namespace leakloop::loop
