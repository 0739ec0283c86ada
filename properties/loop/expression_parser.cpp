#include "properties/loop/expression_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "properties/loop/parser.h"
#include "properties/loop/walk.h"

namespace leakloop::loop {
namespace {

using Kind = Expr::Kind;

constexpr auto kKeywords = std::to_array<std::string_view>(
    {"False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
     "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
     "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
     "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"});

/// Python that the loop language leaves out, by the token that gives it away.
constexpr auto kLeftOut = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"assert", "'assert'"},
    {"yield", "'yield'"},
    {"async", "'async'"},
    {"await", "'await'"},
    {"nonlocal", "'nonlocal'"},
    {"finally", "'finally'"},
    {"else", "this 'else'"},
    {"except", "a second 'except'"},
    {"&", "the operator '&'"},
    {"|", "the operator '|'"},
    {"^", "the operator '^'"},
    {"~", "the operator '~'"},
    {"<<", "the operator '<<'"},
    {">>", "the operator '>>'"},
    {"**", "'**' unpacking"},
});

bool is_keyword(std::string_view word) {
  // Most names are a letter or end in a digit, and no keyword does.
  return word.size() > 1 && word.back() > '9' && std::ranges::binary_search(kKeywords, word);
}

Expr wrap(Kind kind, Expr inner) {
  Expr outer{.kind = kind, .position = inner.position};
  outer.parts.reserve(2);
  outer.parts.push_back(std::move(inner));
  return outer;
}

Expr join(Operator op, Expr left, Expr right) {
  Expr joined = wrap(Kind::Binary, std::move(left));
  joined.op = op;
  joined.parts.push_back(std::move(right));
  return joined;
}

/// Where the expression of an f-string's field ends: before its `=`, its conversion, its format or its brace.
std::size_t field_length(std::string_view text) {
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"' || c == '\'') i = std::min(text.find(c, i + 1), text.size());
    if (text.substr(i).starts_with("==") || text.substr(i).starts_with("!=") ||
        text.substr(i).starts_with("<=") || text.substr(i).starts_with(">=")) {
      ++i;
    } else if (depth == 0 && (c == '}' || c == '!' || c == ':' || c == '=')) {
      return i;
    }
    depth += static_cast<int>(c == '(' || c == '[' || c == '{') -
             static_cast<int>(c == ')' || c == ']' || c == '}');
  }
  return text.size();
}

}  // namespace

void ExpressionParser::Nesting::deepen() const {
  if (++parser_.depth_ <= kMaxNesting) return;
  throw Refusal(parser_.peek().position,
                fmt::format("nested too deeply: the limit is {} levels", kMaxNesting));
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) unexpected(fmt::format("'{}'", text));
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  const Token& token = peek();
  for (const auto& [text, feature] : kLeftOut) {
    if (token.text == text)
      throw Refusal::left_out(token.position, fmt::format("{} is not in the loop language", feature));
  }
  std::string found = fmt::format("'{}'", token.text.substr(0, 40));
  if (at(Token::Kind::String)) found = "a string";
  if (at(Token::Kind::Newline)) found = "the end of the line";
  if (at(Token::Kind::Indent)) found = "an indented line";
  if (at(Token::Kind::Dedent) || at(Token::Kind::End)) found = "the end of the block";
  throw Refusal(token.position, fmt::format("syntax error: expected {}, found {}", wanted, found));
}

Expr ExpressionParser::name() {
  if (!at(Token::Kind::Word) || is_keyword(peek().text)) unexpected("a name");
  Expr expr = node(Kind::Name);
  expr.text = take().text;
  return expr;
}

std::uint32_t ExpressionParser::end_offset() const {
  std::size_t last = at_ - 1;
  while (last > 0 && tokens_[last].text.empty()) --last;
  return static_cast<std::uint32_t>(tokens_[last].text.data() + tokens_[last].text.size() - source_.data());
}

void ExpressionParser::check_target(const Expr& target, bool may_unpack) {
  using enum Expr::Kind;
  if (target.kind == Name || target.kind == Attribute || target.kind == Subscript) return;
  const auto starred = [](const Expr& part) { return part.kind == Starred; };
  if (!may_unpack || (target.kind != Tuple && target.kind != List) ||
      std::ranges::count_if(target.parts, starred) > 1) {
    throw Refusal(target.position, "syntax error: this cannot be assigned to or deleted");
  }
  for (const Expr& part : target.parts) check_target(starred(part) ? part.parts[0] : part, true);
}

Expr ExpressionParser::loop_target() {
  Expr target = expression_list(precedence(Operator::Add));
  check_target(target, true);
  expect("in");
  return target;
}

std::vector<Expr> ExpressionParser::parameters(std::string_view closer) {
  std::vector<Expr> list;
  while (!at(closer)) {
    if (at("*")) throw Refusal::left_out(peek().position, "'*' parameters are not in the loop language");
    Expr parameter = name();
    parameter.kind = Kind::Parameter;
    if (closer == ")" && accept(":")) expression();  // an annotation
    if (accept("=")) parameter.parts.push_back(expression());
    if (parameter.parts.empty() && !list.empty() && !list.back().parts.empty()) {
      throw Refusal(parameter.position,
                    "syntax error: a parameter without a default follows one with a default");
    }
    list.push_back(std::move(parameter));
    if (!accept(",")) break;
  }
  return list;
}

bool ExpressionParser::at_expression() const {
  if (at(Token::Kind::Word)) {
    return !is_keyword(peek().text) || at("None") || at("True") || at("False") || at("not") || at("lambda");
  }
  return at(Token::Kind::Number) || at(Token::Kind::String) || at("(") || at("[") || at("-") || at("+") ||
         at("*") || at("...") || at("{");
}

Expr ExpressionParser::expression_list(int minimum) {
  Expr first = element(minimum);
  if (!at(",")) {
    if (first.kind == Kind::Starred) unexpected("','");
    return first;
  }
  Expr tuple = wrap(Kind::Tuple, std::move(first));
  while (accept(",") && at_expression()) tuple.parts.push_back(element(minimum));
  return tuple;
}

Expr ExpressionParser::element(int minimum) {
  if (accept("*")) return wrap(Kind::Starred, operation(precedence(Operator::Add)));
  return minimum == 0 ? expression() : operation(minimum);
}

Expr ExpressionParser::expression() {
  if (at("lambda")) {
    const Nesting nesting(*this);
    Expr lambda = node(Kind::Lambda);
    take();
    lambda.parts = parameters(":");
    expect(":");
    lambda.parts.push_back(expression());
    return lambda;
  }
  Expr value = operation(1);
  if (!accept("if")) return value;
  const Nesting nesting(*this);
  Expr choice = wrap(Kind::Conditional, std::move(value));
  choice.parts.push_back(operation(1));
  expect("else");
  choice.parts.push_back(expression());
  return choice;
}

std::optional<Operator> ExpressionParser::binary_operator() const {
  if (at(Token::Kind::Newline) || at(")") || at(",") || at("]") || at("=") || at(":")) return std::nullopt;
  if (at("is") && peek(1).text == "not") return Operator::IsNot;
  if (at("not") && peek(1).text == "in") return Operator::NotIn;
  for (int i = 0; i <= static_cast<int>(Operator::Pow); ++i) {
    const auto op = static_cast<Operator>(i);
    if (op != Operator::Not && at(spelling(op))) return op;
  }
  return std::nullopt;
}

Expr ExpressionParser::operation(int minimum) {
  const Nesting nesting(*this);
  Expr left = prefixed(minimum);
  std::optional<Expr> compared;  // the right side of the comparison just read
  for (auto op = binary_operator(); op && precedence(*op) >= minimum; op = binary_operator()) {
    nesting.deepen();
    take();
    if (*op == Operator::IsNot || *op == Operator::NotIn) take();
    Expr right = operation(*op == Operator::Pow ? precedence(Operator::Neg) : precedence(*op) + 1);
    if (!is_comparison(*op)) {
      left = join(*op, std::move(left), std::move(right));
    } else if (!compared) {
      compared = right;
      left = join(*op, std::move(left), std::move(right));
    } else {  // a < b < c
      if (compared->kind != Kind::Name && compared->kind != Kind::Int) {
        throw Refusal(compared->position, "the middle of a chained comparison must be a name or an integer");
      }
      Expr link = join(*op, std::exchange(*compared, right), right);
      left = join(Operator::And, std::move(left), std::move(link));
    }
  }
  return left;
}

Expr ExpressionParser::prefixed(int minimum) {
  const bool negated = at("not") && minimum <= precedence(Operator::Not);
  if (!negated && !at("-") && !at("+")) return postfixed();
  Expr unary = node(Kind::Unary);
  unary.op = at("-") ? Operator::Neg : Operator::Plus;
  if (negated) unary.op = Operator::Not;
  take();
  unary.parts.push_back(operation(precedence(unary.op)));
  return unary;
}

Expr ExpressionParser::postfixed() {
  Expr expr = atom();
  if (!at(".") && !at("(") && !at("[")) return expr;
  for (const Nesting nesting(*this);; nesting.deepen()) {
    if (accept(".")) {
      expr = wrap(Kind::Attribute, std::move(expr));
      expr.text = name().text;
    } else if (accept("(")) {
      expr = wrap(Kind::Call, std::move(expr));
      arguments(expr);
    } else if (accept("[")) {
      expr = wrap(Kind::Subscript, std::move(expr));
      expr.parts.push_back(subscript());
    } else {
      return expr;
    }
  }
}

void ExpressionParser::arguments(Expr& call) {
  while (!at(")")) {
    if (at(Token::Kind::Word) && peek(1).text == "=") {
      Expr keyword = name();
      keyword.kind = Kind::Keyword;
      take();
      keyword.parts.push_back(expression());
      call.parts.push_back(std::move(keyword));
    } else if (call.parts.back().kind == Kind::Keyword && at_expression()) {
      throw Refusal(peek().position, "syntax error: a positional argument follows a keyword argument");
    } else {
      call.parts.push_back(element());
      if (at("for")) call.parts.back() = comprehension(std::move(call.parts.back()), "(");
    }
    if (!accept(",")) break;
  }
  expect(")");
}

Expr ExpressionParser::subscript() {
  Expr index = slice_or_index();
  if (at(",")) {
    index = wrap(Kind::Tuple, std::move(index));
    while (accept(",") && !at("]")) index.parts.push_back(slice_or_index());
  }
  expect("]");
  return index;
}

Expr ExpressionParser::slice_or_index() {
  const auto bound = [&] { return at(":") || at(",") || at("]") ? node(Kind::Absent) : expression(); };
  Expr first = at(":") ? node(Kind::Absent) : expression();
  if (!accept(":")) return first;
  Expr slice = wrap(Kind::Slice, std::move(first));
  slice.parts.push_back(bound());
  slice.parts.push_back(accept(":") ? bound() : node(Kind::Absent));
  return slice;
}

Expr ExpressionParser::atom() {
  if (at(Token::Kind::Number)) return number();
  if (at("(")) return bracketed(Kind::Tuple, ")");
  if (at("[")) return bracketed(Kind::List, "]");
  if (at("{")) return braced();
  if (at(Token::Kind::String)) return strings();
  Expr expr = node(Kind::Name);
  if (at("None") || at("...")) {
    expr.kind = at("None") ? Kind::None : Kind::Ellipsis;
  } else if (at("True") || at("False")) {
    expr.kind = Kind::Bool;
    expr.integer = static_cast<int>(at("True"));
  } else {
    if (!at(Token::Kind::Word) || is_keyword(peek().text)) unexpected("an expression");
    expr.text = peek().text;
  }
  take();
  return expr;
}

Expr ExpressionParser::bracketed(Kind kind, std::string_view closer) {
  Expr sequence = node(kind);
  take();
  bool comma = false;
  while (!at(closer)) {
    sequence.parts.push_back(element());
    if (at("for") && !comma) {
      Expr whole = comprehension(std::move(sequence.parts[0]), kind == Kind::List ? "[" : "(");
      expect(closer);
      return whole;
    }
    if (!accept(",")) break;
    comma = true;
  }
  const bool grouping = kind == Kind::Tuple && sequence.parts.size() == 1 && !comma;
  if (grouping && sequence.parts[0].kind == Kind::Starred) unexpected("','");
  expect(closer);
  return grouping ? std::move(sequence.parts[0]) : std::move(sequence);
}

Expr ExpressionParser::braced() {
  Expr dict = node(Kind::Dict);
  take();
  while (!at("}")) {
    dict.parts.push_back(expression());
    if (!accept(":")) throw Refusal::left_out(dict.position, "a set is not in the loop language");
    dict.parts.push_back(expression());
    if (at("for") && dict.parts.size() == 2) {
      dict.kind = Kind::Tuple;
      dict = comprehension(std::move(dict), "{");
      break;
    }
    if (!accept(",")) break;
  }
  expect("}");
  return dict;
}

Expr ExpressionParser::comprehension(Expr element, std::string_view opener) {
  if (element.kind == Kind::Starred) unexpected("','");
  Expr whole = wrap(Kind::Comprehension, std::move(element));
  whole.text = opener;
  for (const Nesting nesting(*this); at("for") || at("if"); nesting.deepen()) {
    Expr clause = node(at("for") ? Kind::ForClause : Kind::IfClause);
    take();
    if (clause.kind == Kind::ForClause) clause.parts.push_back(loop_target());
    clause.parts.push_back(operation(1));
    whole.parts.push_back(std::move(clause));
  }
  return whole;
}

Expr ExpressionParser::strings() {
  Expr string = node(Kind::String);
  while (at(Token::Kind::String)) {
    const std::string_view literal = take().text;
    if (!string.text.empty()) string.text += ' ';
    if (literal.find_first_of("fF") < literal.find_first_of("'\"")) {
      read_fields(literal, string);
    } else {
      string.text += literal;
    }
  }
  return string;
}

void ExpressionParser::read_fields(std::string_view literal, Expr& string) const {
  for (std::size_t brace = literal.find('{'); brace != std::string_view::npos; brace = literal.find('{')) {
    const bool is_escaped = literal.substr(brace).starts_with("{{");
    string.text += literal.substr(0, brace + (is_escaped ? 2 : 1));
    literal.remove_prefix(brace + (is_escaped ? 2 : 1));
    if (is_escaped) continue;
    const std::string_view field = literal.substr(0, field_length(literal));
    try {
      const std::string enclosed = fmt::format("({})", field);
      ExpressionParser inner(enclosed);
      inner.depth_ = depth_;
      Expr part = inner.expression();
      for_each_part(part, [&](Expr& each) { each.position = string.position; });
      string.parts.push_back(std::move(part));
      string.text += Expr::kField;
      literal.remove_prefix(field.size());
    } catch (const Refusal& refusal) {
      // A field without a call changes nothing, so it need not be understood.
      if (field.find('(') != std::string_view::npos)
        throw Refusal::left_out(string.position, fmt::format("in this f-string: {}", refusal.what()));
    }
  }
  string.text += literal;
}

Expr ExpressionParser::number() {
  Expr expr = node(Kind::Int);
  const std::string_view written = take().text;
  std::string digits(written);
  std::erase(digits, '_');
  const char* end = digits.data() + digits.size();
  std::from_chars_result result{};
  if (digits.find_first_of(".eE") == std::string::npos) {
    result = std::from_chars(digits.data(), end, expr.integer);
    if (digits[0] == '0' && expr.integer != 0) result.ec = std::errc::invalid_argument;
  } else {
    expr.kind = Kind::Float;
    expr.text = written;
    result = std::from_chars(digits.data(), end, expr.real);
  }
  if (result.ec != std::errc() || result.ptr != end) {
    throw Refusal(expr.position,
                  fmt::format("'{}' is not a decimal number that fits 64 bits", written.substr(0, 40)));
  }
  return expr;
}

}  // namespace leakloop::loop
