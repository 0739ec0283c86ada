#pragma once

// The syntax tree of the loop language. Nodes are plain values of two uniform types, so that the mutator and
// the shrinker can copy, swap and delete any part of a loop.

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace leakloop::loop {

struct Builtin;
struct Member;

struct Position {
  int line = 0;
  int column = 0;
};

/// The input is not in the loop language.
struct Refusal : std::runtime_error {
  Refusal(Position where, const std::string& cause) : std::runtime_error(cause), position(where) {}
  Position position;
  bool may_be_python = false;  ///< whether Python itself may well run the input

  /// The refusal of something that Python has and the loop language leaves out.
  static Refusal left_out(Position where, const std::string& cause) {
    Refusal refusal(where, cause);
    refusal.may_be_python = true;
    return refusal;
  }
};

// clang-format off
enum class Operator : std::uint8_t {
  Or, And, Not,
  Less, LessEqual, Greater, GreaterEqual, Equal, NotEqual, In, NotIn, Is, IsNot,
  Add, Sub, Mul, Div, FloorDiv, Mod, MatMul, Neg, Plus, Pow,
};
// clang-format on

std::string_view spelling(Operator op);
/// Higher binds tighter; the lowest is 1.
int precedence(Operator op);
inline bool is_comparison(Operator op) { return op >= Operator::Less && op <= Operator::IsNot; }

struct Expr {
  enum class Kind : std::uint8_t {
    Absent,  ///< a bound left out of a slice
    None,
    Ellipsis,
    Bool,
    Int,
    Float,        ///< `text` as written
    String,       ///< `text` as written, with its quotes; an f-string has kField for each of its parts
    Name,         ///< `text`
    Tuple,        ///< parts
    List,         ///< parts
    Starred,      ///< *parts[0]
    Attribute,    ///< parts[0].text
    Subscript,    ///< parts[0][parts[1]]
    Slice,        ///< parts[0]:parts[1]:parts[2]
    Call,         ///< parts[0](parts[1], ...)
    Keyword,      ///< text=parts[0]
    Unary,        ///< op parts[0]
    Binary,       ///< parts[0] op parts[1]
    Conditional,  ///< parts[0] if parts[1] else parts[2]
    Lambda,       ///< lambda parts[0], ...: parts.back()
    Parameter,    ///< `text`, with its default in parts[0] if it has one
    Dict,         ///< {parts[0]: parts[1], ...}
    /// parts[0] and then clauses, within the bracket that `text` is. In a dict's, parts[0] is a pair.
    Comprehension,
    ForClause,  ///< for parts[0] in parts[1]
    IfClause,   ///< if parts[0]
  };
  static constexpr char kField = '\0';

  /// What `compile` found out. It takes no part in comparing trees.
  struct Binding {
    /// The value of an expression that is `Ignored` is only displayed. Of its parts, only those are evaluated
    /// that are not ignored themselves.
    enum class Scope : std::uint8_t { Unresolved, Global, Local, Builtin, Ignored };
    Scope scope = Scope::Unresolved;
    int index = 0;  ///< of the variable or the function
    const Builtin* builtin = nullptr;
    const Member* member = nullptr;
  };

  Kind kind = Kind::Absent;
  Operator op = Operator::Add;
  Position position;
  std::string text;
  std::int64_t integer = 0;
  double real = 0;
  std::vector<Expr> parts;
  Binding binding;
  int site = 0;  ///< a number that `compile` gives to each expression

  bool is_name(std::string_view name) const { return kind == Kind::Name && text == name; }
  bool is_clause() const { return kind == Kind::ForClause || kind == Kind::IfClause; }
  /// Compares structure, not positions.
  friend bool operator==(const Expr& a, const Expr& b);
};

/// The bytes of the source that a statement was read from. It is empty for one that was not read.
struct Span {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
};

struct Stmt;
using Block = std::vector<Stmt>;

struct Stmt {
  enum class Kind : std::uint8_t {
    Pass,
    Expression,  ///< exprs[0]
    Assign,      ///< exprs[0] = ... = exprs.back()
    Update,      ///< exprs[0] op= exprs[1]
    Del,         ///< del exprs
    Return,      ///< return exprs[0], if there is one
    Raise,       ///< raise exprs[0]
    Break,
    Continue,
    Global,      ///< global exprs
    Import,      ///< import text as exprs[0], the name being optional
    ImportFrom,  ///< from package import name as exprs[0], where `text` is "package.name"
    If,          ///< if exprs[0]: body, else: orelse
    For,         ///< for exprs[0] in exprs[1]: body; `text` is kWhileTrue if it was written so
    With,        ///< with exprs: body
    Try,         ///< try: body, except RuntimeError as text: orelse
    Def,         ///< def exprs[0](exprs[1], ...): body; inside a class it is static, unless `text` is kMethod
    Class,       ///< class exprs[0](exprs[1]): body
  };

  static constexpr std::string_view kWhileTrue = "while", kMethod = "method";

  Kind kind = Kind::Pass;
  Operator op = Operator::Add;
  Position position;
  std::string text;
  std::vector<Expr> exprs;
  Block body;
  Block orelse;
  int function = 0;  ///< of a Def, set by `compile`
  /// The generator's forms that wrote this statement. Like its position, they take no part in comparing
  /// trees.
  std::vector<int> forms;
  Span span;
  bool is_decorator = false;  ///< whether this `with` around a function's body was written as a decorator

  bool is_import() const { return kind == Kind::Import || kind == Kind::ImportFrom; }
  bool is_compound() const { return kind >= Kind::If; }
  friend bool operator==(const Stmt& a, const Stmt& b);
};

constexpr std::string_view kClassRule =
    "in the loop language, a class derives from nn.Module or from autograd.Function";

/// Imports and set-up statements; then, last, the `for` that is taken to run for ever.
struct Loop {
  Block statements;
  /// The generator's forms whose statements had to be taken out again.
  std::vector<int> dropped_forms;

  Block& body() { return statements.back().body; }
  const Block& body() const { return statements.back().body; }
  friend bool operator==(const Loop& a, const Loop& b) { return a.statements == b.statements; }
};

}  // namespace leakloop::loop
