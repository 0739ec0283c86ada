// Running statements. Expressions are in evaluate.cpp.

#include "properties/loop/interpreter.h"

#include "properties/loop/closure.h"
#include "properties/loop/library/classes.h"
#include "properties/loop/library/dicts.h"
#include "properties/loop/library/library.h"
#include "properties/loop/library/protocols.h"
#include "properties/loop/printer.h"

namespace leakloop::loop {
namespace {

[[noreturn, gnu::noinline]] void exceed(std::int64_t limit, std::string_view what) {
  throw LimitExceeded(fmt::format("the loop needs more than {} {}", limit, what));
}

void enforce(std::int64_t used, std::int64_t limit, std::string_view what) {
  if (used > limit) exceed(limit, what);
}

}  // namespace

Interpreter::Interpreter(const Program& program, Heap& heap, Machine& machine, const Budget& budget,
                         Observer observer)
    : program_(program),
      heap_(heap),
      machine_(machine),
      budget_(budget),
      observer_(std::move(observer)),
      gaps_(program.sites),
      doubts_(heap, program.sites),
      globals_(heap.make<Record>("variables")),
      carried_(program.globals.size()) {
  globals_->fields.reserve(program.globals.size());
  for (const std::string& name : program.globals) globals_->add(name, {});
}

Interpreter::~Interpreter() { heap_.cut_all(); }

void Interpreter::set_up() {
  const Block& statements = program_.loop.statements;
  for (const Stmt& stmt : std::span(statements).first(statements.size() - 1)) run(stmt);
  heap_.now.line = statements.back().position.line;
  const Value range = evaluate(statements.back().exprs[1]);
  if (!range.is(Type::Range)) unsupported("the loop must run over Python's own range");
  counter_ = Value::whole(range.as<Interval>().start.value_or(0));
  counter_step_ = Value::whole(range.as<Interval>().step);
  gaps_.discard();
  doubts_.end_iteration();
}

void Interpreter::iterate() {
  const Stmt& main = program_.loop.statements.back();
  nesting_ = 0;
  ++heap_.now.iteration;
  heap_.now.line = main.position.line;
  assign(main.exprs[0], counter_);
  run(main.body);
  current_ = main.exprs.data();
  counter_ = binary(*this, Operator::Add, counter_, counter_step_);

  const auto& fields = globals_->fields;
  charge(std::ssize(fields) / 16);
  for (int i = 0; notes_gaps && i < std::ssize(fields); ++i) {
    if (fields[i].second.value.is_integer()) gaps_.note_counter(i, fields[i].second.value.integer);
  }
  gaps_.end_iteration();
  doubts_.end_iteration();
  enforce(gaps_.size() + doubts_.size(), 2 * budget_.nodes, "comparisons");
}

void Interpreter::drop_variables() {
  for (auto& [name, slot] : globals_->fields) slot = {};
}

void Interpreter::charge(std::int64_t work) {
  enforce(work, budget_.work - work_, "steps of work");
  work_ += work;
}

void Interpreter::finish_statement() {
  const Usage usage = machine_.usage();
  enforce(work_ + usage.operations, budget_.work, "steps of work");
  enforce(usage.live.nodes, budget_.nodes, "live nodes");
  enforce(heap_.size(), 3 * budget_.nodes, "live objects");
  enforce(usage.peak_bytes, budget_.bytes, "bytes of tensors");
  enforce(usage.elements, budget_.elements, "element operations");
  if (callback_depth_ > 0) return;
  step_.stamp = heap_.now;
  observer_(std::exchange(step_, {}), usage);
}

Interpreter::Flow Interpreter::run(const Block& block) {
  for (const Stmt& stmt : block) {
    if (const Flow flow = run(stmt); flow != Flow::Next) return flow;
  }
  return Flow::Next;
}

Interpreter::Flow Interpreter::run(const Stmt& stmt) {
  using enum Stmt::Kind;
  if (stmt.is_import()) return Flow::Next;
  charge(1);
  heap_.now.line = stmt.position.line;
  ++heap_.now.step;
  ++nesting_;  // see Note [Cheap unwinding]
  Flow flow = stmt.kind == Return ? Flow::Return : Flow::Next;
  switch (stmt.kind) {
    case If: flow = run_if(stmt); break;
    case For: flow = run_for(stmt); break;
    case With: flow = run_with(stmt, 0); break;
    case Try: flow = run_try(stmt); break;
    case Break: flow = Flow::Break; break;
    case Continue: flow = Flow::Continue; break;
    case Expression: evaluate(stmt.exprs[0]); break;
    case Return: frame_->result = stmt.exprs.empty() ? Value::none() : evaluate(stmt.exprs[0]); break;
    default: run_simple(stmt);
  }
  if (stmt.kind < If || stmt.kind >= Def) finish_statement();
  --nesting_;
  return flow;
}

Interpreter::Flow Interpreter::run_if(const Stmt& stmt) {
  bool holds = false;
  {
    const Value condition = evaluate(stmt.exprs[0]);  // As in Python, it is dropped before the branch runs.
    current_ = stmt.exprs.data();
    holds = truth(condition);
  }
  return run(holds ? stmt.body : stmt.orelse);
}

void Interpreter::run_simple(const Stmt& stmt) {
  using enum Stmt::Kind;
  const std::span exprs(stmt.exprs);
  switch (stmt.kind) {
    case Assign: {
      const Value value = evaluate(exprs.back());
      for (const Expr& target : exprs.first(exprs.size() - 1)) assign(target, value);
      break;
    }
    case Update: update(stmt); break;
    case Del:
      for (const Expr& target : exprs) remove(target);
      break;
    case Raise: {
      const bool has_text = exprs[0].parts.size() == 2 && exprs[0].parts[1].kind == Expr::Kind::String;
      fail("{}", has_text ? Value::string(print(exprs[0].parts[1])).to_text() : "raised by the loop");
    }
    case Def: assign(exprs[0], make_closure(stmt.function, exprs.subspan(1), &stmt.body, nullptr)); break;
    case Class: define_class(stmt); break;
    default: break;
  }
}

Interpreter::Flow Interpreter::run_for(const Stmt& stmt) {
  Value iterable = evaluate(stmt.exprs[1]);
  current_ = &stmt.exprs[1];
  Flow flow = Flow::Next;
  const auto is_last_turn = [&](Value value) {
    heap_.now.line = stmt.position.line;
    assign(stmt.exprs[0], std::move(value));
    const Flow ending = run(stmt.body);
    if (ending == Flow::Return) flow = ending;
    return ending == Flow::Return || ending == Flow::Break;
  };
  if (iterable.is(Type::Range)) {
    const auto& range = iterable.as<Interval>();
    const std::int64_t start = range.start.value_or(0);
    const std::int64_t count = count_steps(start, range.stop.value_or(0), range.step);
    for (std::int64_t i = 0; i < count; ++i) {
      charge(1);
      const auto offset = static_cast<std::uint64_t>(i) * static_cast<std::uint64_t>(range.step);
      if (is_last_turn(Value::whole(static_cast<std::int64_t>(start + offset)))) break;
    }
    return flow;
  }
  const Value dict = iterable.is(Type::Dict) ? iterable : Value();
  if (!iterable.is_sequence()) iterable = sequence(Type::Tuple, elements(iterable));
  const auto& entries = iterable.as<Sequence>();
  const std::int64_t size = entries.size();
  note(size, 0);
  for (std::int64_t i = 0; i < entries.size(); ++i) {  // the body may change a list's length
    if (is_last_turn(entries[i])) break;
    if (iterable.is(Type::Deque) && entries.size() != size) fail("deque mutated during iteration");
    if (dict.is_given() && dict.as<Dict>().size() != size) fail("dictionary changed size during iteration");
  }
  return flow;
}

Interpreter::Flow Interpreter::run_with(const Stmt& stmt, std::size_t first) {
  if (first == stmt.exprs.size()) return run(stmt.body);
  const Value guard = evaluate(stmt.exprs[first]);
  if (!guard.is(Type::Guard)) guard.mismatch("a context manager");
  Flow flow = Flow::Next;
  guard.as<Guard>().around(*this, [&] { flow = run_with(stmt, first + 1); });
  return flow;
}

Interpreter::Flow Interpreter::run_try(const Stmt& stmt) {
  const int nesting = nesting_;
  try {
    return run(stmt.body);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Runtime) throw;
  }
  nesting_ = nesting;
  return run(stmt.orelse);
}

void Interpreter::define_class(const Stmt& stmt) {
  const Ref<Class> type = heap_.make<Class>(evaluate(stmt.exprs[1]));
  for (const Stmt& def : stmt.body) {
    type->define(def.exprs[0].text,
                 make_closure(def.function, std::span(def.exprs).subspan(1), &def.body, nullptr),
                 def.text != Stmt::kMethod);
  }
  assign(stmt.exprs[0], {Type::Class, type});
}

void Interpreter::update(const Stmt& stmt) {
  const Expr& target = stmt.exprs[0];
  const auto updated = [&](const Value& old) {
    const Value operand = evaluate(stmt.exprs[1]);
    current_ = &target;
    return binary_in_place(*this, stmt.op, old, operand);
  };
  if (target.kind == Expr::Kind::Name) {
    assign(target, updated(Value(load(target))));
    return;
  }
  const Value owner = evaluate(target.parts[0]);
  if (target.kind == Expr::Kind::Attribute) {
    current_ = &target;
    set_attribute(*this, owner, target, updated(get_attribute(*this, owner, target)));
    return;
  }
  const Value index = evaluate(target.parts[1]);
  current_ = &target;
  set_item(*this, owner, index, updated(get_item(*this, owner, index)));
}

void Interpreter::assign(const Expr& target, Value value) {
  using enum Expr::Kind;
  if (target.kind == Name) {
    slot_of(target) = {std::move(value), heap_.now};
  } else if (target.kind == Tuple || target.kind == List) {
    unpack(target, value);
  } else {
    const Value owner = evaluate(target.parts[0]);
    const Value index = target.kind == Subscript ? evaluate(target.parts[1]) : Value();
    current_ = &target;
    if (target.kind == Subscript) {
      set_item(*this, owner, index, value);
    } else {
      set_attribute(*this, owner, target, value);
    }
  }
}

void Interpreter::unpack(const Expr& targets, const Value& value) {
  current_ = &targets;
  Values values = elements(value);
  const std::int64_t spare = std::ssize(values) - std::ssize(targets.parts);
  const bool has_star = std::ranges::count(targets.parts, Expr::Kind::Starred, &Expr::kind) > 0;
  note(spare, 0);
  if (has_star ? spare < -1 : spare != 0) {
    fail(ErrorKind::Value, "cannot unpack {} values into {} targets", values.size(), targets.parts.size());
  }
  auto next = values.begin();
  for (const Expr& target : targets.parts) {
    if (target.kind == Expr::Kind::Starred) {
      assign(target.parts[0], sequence(Type::List, {next, next + (spare + 1)}));
      next += spare + 1;
    } else {
      assign(target, std::move(*next++));
    }
  }
}

void Interpreter::remove(const Expr& target) {
  if (target.kind == Expr::Kind::Name) {
    current_ = &target;
    Slot& slot = slot_of(target);
    if (slot.value.is(Type::Unbound)) unsupported("name '{}' is not defined here", target.text);
    slot = {};
  } else {
    assign(target, Value());  // storing no value deletes
  }
}

}  // namespace leakloop::loop
