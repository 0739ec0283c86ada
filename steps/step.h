#pragma once

// A closed step: a function whose own code keeps nothing and closes no cycle. It is a tree of forms, and
// becomes Python only when it is printed. So nothing can get into a step that its target's forms do not have.

#include <functional>
#include <set>

#include "steps/target_file.h"

namespace leakloop::steps {

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  /// Variables count from 1. Until `repair` has run, one may be open: that is the tensor that was last used,
  /// or a new name for `out`. It may also be `kLatest`, or any lower number, which stands for some variable
  /// that exists.
  static constexpr int kOpen = 0, kLatest = -1;

  int form = 0;
  std::vector<int> choices;
  Variations operands;
  int first = kOpen, second = kOpen, out = kOpen;  ///< the numbers of the variables for `$a`, `$b` and `$out`
  std::vector<Block> blocks;
  /// The body of `$fn`, whose parameter is variable 1. It returns the tensor that it last used, or raises.
  Block function;
  int function_result = 1;
  bool function_raises = false;
  bool is_caught = false;  ///< whether it stands in a `try`

  friend bool operator==(const Statement&, const Statement&) = default;
};

struct Step {
  Block body;
  std::optional<Statement> region;  ///< a `with` around the loop, whose block is empty

  friend bool operator==(const Step&, const Step&) = default;
};

/// A statement of that form with its first alternatives, and with empty blocks.
Statement plain_statement(const TargetFile& target, int form);
/// Gives a statement another form, and keeps what the two have in common.
void change_form(const TargetFile& target, Statement& statement, int form);

/// Where a statement stands. It is valid until that block, or one around it, is changed.
struct Place {
  Block* block = nullptr;
  std::size_t index = 0;
  int depth = 0;

  Statement& operator*() const { return (*block)[index]; }
  Statement* operator->() const { return &**this; }
  void replace(Block statements) const;
  /// Takes the statement out, and leaves the statements of its blocks in its place.
  void unwrap() const;
};

/// Every statement of the body at any depth, those of functions too, in the order of the text.
std::vector<Place> places(Step& step);
int count_statements(const Step& step);

using FormSet = std::set<int>;
/// The forms of those statements, and of the region.
FormSet forms_of(const Step& step);

/// The operands of those statements that differ from their examples, with their forms.
using Trigger = std::multimap<int, Variations>;
Trigger trigger_of(const Step& step);
/// Whether it has a number that is new on each call.
bool has_growing_operand(const Step& step);

/// Gives a statement that binds the named variable; or, for an empty name, one that makes a tensor.
using Supplier = std::function<Statement(const std::string& variable)>;

/// Makes a changed tree a closed step again. Variables that are open or undefined are resolved, and all are
/// numbered in order. Statements are caught wherever an exception could skip some clean-up. A statement that
/// lacks something gets it from the supplier, or is dropped if there is none.
void repair(const TargetFile& target, Step& step, const Supplier& supplier = {});

}  // namespace leakloop::steps
