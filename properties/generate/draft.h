#pragma once

// The workbench on which statements are written, as text, from forms.

#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/shape/dims.h"
#include "properties/generate/forms.h"
#include "properties/generate/random.h"
#include "properties/loop/walk.h"

namespace leakloop::generate {

struct Variable {
  enum class Kind : std::uint8_t { Tensor, List, Deque, Number, Counter, Layer, Optimizer };

  std::string name;
  Kind kind = Kind::Tensor;
  Dims shape;              ///< of a float32 tensor, or of a container's entries
  bool tracked = false;    ///< expected to require grad
  bool parameter = false;  ///< a leaf that requires grad
  bool lasting = false;    ///< made in the set-up
};

using Text = std::string;

/// `pattern` with each `$` replaced by the next part. The braces fix the order in which parts are drawn.
Text fill(std::string_view pattern, std::initializer_list<Text> parts);
Text number(std::int64_t value);
/// "2, 3", or "()" for a scalar.
Text sizes(const Dims& shape);

/// Note [Form marks]
/// Drafted text has a two-byte mark wherever a form begins. Text that a form draws and then throws away takes
/// its marks with it, so the counts are of what was really written. These two functions take the marks out
/// again.
loop::Block parse_drafted(std::string_view text);
/// Adds the expression's forms to those of `owner`, the statement that it goes into.
loop::Expr parse_drafted(std::string_view text, loop::Stmt& owner);

/// New statements for a loop: some for its set-up, some for a place in its body.
struct Addition {
  Text set_up;
  Text body;
};

class Draft {
 public:
  /// `scope` is what can be used; `taken` are the names that cannot.
  Draft(Random& source, std::vector<Variable> scope, loop::Names taken, Text loop_counter);

  Addition take() { return std::exchange(addition_, {}); }
  /// Draws another subset of the features. The constructor has drawn the first.
  void choose_features();
  bool has(Feature feature) const { return ((features_ >> static_cast<unsigned>(feature)) & 1U) != 0; }
  /// By how much its forms' weights are multiplied. Each loop stresses two features, so that every pair
  /// meets.
  int emphasis(Feature feature) const;

  // Expressions. Each may stand before a `.` or beside any operator.

  /// A float32 tensor of that shape.
  Text tensor(const Dims& shape);
  /// The same, but never a mere variable or constant if a form applies.
  Text composed_tensor(const Dims& shape);
  /// One that is expected to require grad.
  Text tracked_tensor(const Dims& shape);
  /// A new one that does not.
  Text constant(const Dims& shape);
  Text parameter(const Dims& shape);
  Text condition();
  Text scalar() { return random.of({"2", "0.5", "3", "0.9", "1.5"}); }
  /// Runs `make` without letting what it uses count as tracked.
  Text untracked(const std::function<Text()>& make);
  /// Names a variable, and notes whether it requires grad.
  Text use(const Variable& variable);

  std::int64_t size() { return random.pick(sizes_); }
  Dims shape();
  /// One that broadcasts to `shape`.
  Dims broadcastable(const Dims& shape);

  // Statements.

  void statement();
  /// Writes a form that opens a block, with the one line `contents` in that block.
  void enclose(const Text& contents);
  void line(const Text& text);
  /// A header and its block. What a block that may not run defines is forgotten after it.
  void block(const Text& header, const std::function<void()>& contents, bool always_runs = false);
  /// A header and a few random statements.
  void random_block(const Text& header, bool always_runs = false);
  /// Writes to the set-up instead, where only lasting variables can be read.
  void in_set_up(const std::function<void()>& contents);
  /// A `def`, whose `parameters` are tensors of `shape`.
  void function(const Text& header, std::span<const Text> parameters, const Dims& shape,
                const std::function<void()>& body);

  // Variables.

  Text fresh_name(std::string_view stem);
  /// Adds it to the scope.
  Variable declare(Variable variable);
  Variable declare_in_set_up(Variable variable, const Text& value);
  void forget(const Text& name);
  Variable* find(const std::function<bool(const Variable&)>& wanted);
  /// An existing tensor if there is one, else a new one.
  Variable some_tensor();
  Variable some_tracked();
  Variable some_parameter();
  /// One that a recorded op may change in place.
  Variable some_writable();
  /// A list or a deque.
  Variable some_container(const Dims& shape);
  /// `name = value`, where `make` gives the value.
  Variable bind(const Dims& shape, const std::function<Text()>& make, const Text& name = "");

  Random& random;
  Text counter;
  bool tracked = false;  ///< whether the expression being written requires grad
  bool recording = true;
  bool has_run_backward = false;
  int depth = 0;   ///< of the expression being written
  int indent = 0;  ///< of the block being written
  bool in_function = false;
  /// The name of a variable that forms take wherever it fits, nearly always. It may be empty.
  Text focus;
  /// Weights that take the place of the tables', by the forms' numbers. It may be empty.
  std::span<const int> form_weights;

 private:
  Text& output() { return diverted_ != nullptr ? *diverted_ : addition_.body; }
  void write(const StatementForm& form, int number);
  Text leaf(const Dims& shape);
  Text adapt(const Variable& variable, const Dims& shape);

  std::uint64_t features_ = 1;
  std::array<Feature, 2> stressed_{};
  std::array<std::int64_t, 3> sizes_{};
  std::vector<Variable> scope_;
  loop::Names taken_;
  Addition addition_;
  Text* diverted_ = nullptr;  ///< if set, where lines go instead of the body
  Text next_block_;           ///< if set, what the next random block holds instead
  int next_name_ = 0;
};

/// `operand.name(more)` or `torch.name(operand, more)`.
Text function_or_method(Draft& draft, const Text& name, const Text& operand, const Text& more = "");
/// An in-place op on `target`, as a call that gives it back.
Text in_place_call(Draft& draft, const Text& target, const Dims& shape);
/// A view of `tensor`, and its shape.
std::pair<Text, Dims> some_view(Draft& draft, const Text& tensor, const Dims& shape);
/// The keyword arguments of a backward call, each after a comma.
Text backward_options(Draft& draft);

}  // namespace leakloop::generate
