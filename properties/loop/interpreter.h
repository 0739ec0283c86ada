#pragma once

#include <set>

#include "properties/loop/budget.h"
#include "properties/loop/doubts.h"
#include "properties/loop/gaps.h"
#include "properties/loop/machine.h"
#include "properties/loop/program.h"

namespace leakloop::loop {

/// What happened in one simple statement.
struct Step {
  Stamp stamp;
  bool ran_backward = false;
  /// Nodes and saved tensors that were made by `detach`, or by ops under no_grad.
  std::int64_t recorded_without_grad = 0;
};

struct Keyword {
  std::string_view name;
  Value value;
};

/// Runs a program on a machine. Whatever Python would raise is thrown as Error.
class Interpreter {
 public:
  /// Hears of each statement, except those that the machine runs in the middle of an operation.
  using Observer = std::function<void(const Step&, const Usage&)>;

  Interpreter(const Program& program, Heap& heap, Machine& machine, const Budget& budget, Observer observer);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter();

  void set_up();
  void iterate();
  void drop_variables();

  /// The global variables, in the order of `Program::globals`.
  Record& variables() const { return *globals_; }
  /// Whether an iteration has read what an earlier one, or the set-up, left in this global.
  bool is_carried(std::size_t global) const { return carried_[global]; }
  const Gaps& gaps() const { return gaps_; }
  Doubts& doubts() { return doubts_; }
  /// Of the expression being evaluated.
  Position position() const { return current_ != nullptr ? current_->position : Position{1, 1}; }

  /// The number that `compile` gave to that expression.
  int site() const { return current_ != nullptr ? current_->site : 0; }

  /// Whether to record `gaps()`. Only the horizon reads them, to decide how long a loop must run.
  bool notes_gaps = false;
  /// If set, this is shown the value of every expression but the literals and the library's names.
  std::function<void(const Expr&, const Value&)> on_value;

  /// If set, this hears of each optimizer's step before it is taken, with that optimizer and its parameters.
  std::function<void(const Object&, std::span<const Value>)> on_optimizer_step;
  /// If set, this hears of each backward pass once it has run, with what `autograd.grad` has returned.
  std::function<void(std::span<const Value>)> on_backward;

  // The rest is for the library.

  Heap& heap() const { return heap_; }
  Machine& machine() const { return machine_; }
  Value call(const Value& callee, Values arguments, std::vector<Keyword> keywords = {});
  /// A call from inside the machine. It takes the values out of `arguments`.
  Value call_back(const Value& callee, Values& arguments);
  Value sequence(Type type, Values values);
  /// A copy of the text that lasts as long as the interpreter.
  const std::string& intern(std::string text);
  Values elements(const Value& iterable);
  bool truth(const Value& value);
  /// That what happens next depends on how `a` compares with `b`.
  void note(std::int64_t a, std::int64_t b) {
    if (notes_gaps) gaps_.note(current_->site, a, b);
  }
  /// Spends work from the budget. Throws LimitExceeded.
  void charge(std::int64_t work);
  std::int64_t work() const { return work_; }
  Step& step() { return step_; }

  /// Tensors need to be asked whether inference mode has made them only once that has been on.
  enum class Inference : std::uint8_t { Unused, Off, On };
  Inference inference = Inference::Unused;
  /// How many of the loop's own saved-tensor hooks are in force.
  int pack_hooks = 0;

 private:
  struct Cell;
  struct Closure;
  /// The variables of one call. A closure shares the cells that it uses, and keeps no others alive.
  struct Frame {
    std::vector<Ref<Cell>> cells;
    Value result = Value::none();
  };
  enum class Flow : std::uint8_t { Next, Return, Break, Continue };

  Flow run(const Block& block);
  Flow run(const Stmt& stmt);
  void run_simple(const Stmt& stmt);
  Flow run_if(const Stmt& stmt);
  Flow run_for(const Stmt& stmt);
  Flow run_with(const Stmt& stmt, std::size_t first);
  Flow run_try(const Stmt& stmt);
  void define_class(const Stmt& stmt);
  void update(const Stmt& stmt);
  void assign(const Expr& target, Value value);
  void unpack(const Expr& targets, const Value& value);
  void remove(const Expr& target);
  void finish_statement();

  Value evaluate(const Expr& expr);
  Value evaluate_composite(const Expr& expr);
  Value evaluate_operator(const Expr& expr);
  Value evaluate_call(const Expr& expr);
  Value evaluate_slice(const Expr& expr);
  Value evaluate_dict(const Expr& expr);
  Value evaluate_string(const Expr& expr);
  Value evaluate_comprehension(const Expr& expr);
  void run_clauses(const Expr& comprehension, std::size_t first, const Value& iterable, Values& results);
  void evaluate_effects(const Expr& displayed);
  void append(const Expr& element, Values& values);
  Slot& slot_of(const Expr& name);
  const Value& load(const Expr& name);
  Value make_closure(int function, std::span<const Expr> parameters, const Block* body, const Expr* result);
  Value dispatch(const Value& callee, Values& arguments, std::vector<Keyword>& keywords);
  Value call_closure(const Closure& closure, Values& arguments, std::vector<Keyword>& keywords);

  const Program& program_;
  Heap& heap_;
  Machine& machine_;
  Budget budget_;
  Observer observer_;
  Gaps gaps_;
  Doubts doubts_;
  std::set<std::string> texts_;
  Ref<Record> globals_;
  std::vector<bool> carried_;
  Frame* frame_ = nullptr;
  const Expr* current_ = nullptr;
  Step step_;
  std::int64_t work_ = 0;
  int call_depth_ = 0;
  int callback_depth_ = 0;
  /// Note [Cheap unwinding]
  /// Loops raise often, and a checkpoint ends every recomputation with an exception. Each stack frame that
  /// has something to clean up restarts the unwinder, which costs as much as several ops. So the frames that
  /// count this do not restore it when an exception passes; `try` and `call_back` do. For the same reason,
  /// the steps of a call are inlined into one frame.
  int nesting_ = 0;
  Value counter_;
  Value counter_step_;
};

}  // namespace leakloop::loop
