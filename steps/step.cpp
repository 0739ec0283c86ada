#include "steps/step.h"

#include <algorithm>
#include <utility>

namespace leakloop::steps {
namespace {

void add_places(Block& block, int depth, std::vector<Place>& places) {
  for (std::size_t index = 0; index < block.size(); ++index) {
    places.push_back({&block, index, depth});
    add_places(block[index].function, depth + 1, places);
    for (Block& inner : block[index].blocks) add_places(inner, depth + 1, places);
  }
}

/// An operand may stand in an alternative that is not chosen.
void forget_unused_operands(const Form& form, Statement& statement) {
  if (form.operands.empty()) return;
  Variations used(form.operands.size());
  for (const Piece* piece : form.step.chosen(statement.choices)) {
    if (piece->kind == Piece::Kind::Operand) used[piece->index] = statement.operands[piece->index];
  }
  statement.operands = std::move(used);
}

/// Repairs the body of one function.
class Scope {
 public:
  Scope(const TargetFile& target, const Supplier& supplier, bool has_parameter)
      : target_(target), supplier_(supplier), latest_(has_parameter ? 1 : 0), count_(latest_) {
    if (has_parameter) numbers_[1] = 1;
  }

  int latest() const { return latest_; }

  void repair(Block& block, bool must_catch) {
    for (Statement& statement : std::exchange(block, {})) add(std::move(statement), block, must_catch);
  }

 private:
  void add(Statement statement, Block& block, bool must_catch) {
    using enum Piece::Kind;
    const Form& form = target_.forms[statement.form];
    const auto has = [&](Piece::Kind kind) { return form.step.has(kind, statement.choices); };
    // A form that is nested in itself would overwrite its own variables, such as a handle that it is to
    // close.
    if (!form.step.is_with() && std::ranges::count(enclosing_, statement.form) > 0) return;
    std::vector<std::string> needed = form.uses;
    if (has(First) || has(Second)) needed.emplace_back();
    for (const std::string& variable : needed) {
      const auto is_bound = [&] { return variable.empty() ? count_ > 0 : made_.contains(variable); };
      if (!is_bound() && supplier_ && enclosing_.size() < kMaxDepth) {
        enclosing_.push_back(statement.form);
        add(supplier_(variable), block, must_catch);
        enclosing_.pop_back();
      }
      if (!is_bound()) return;
    }

    statement.is_caught |= must_catch;
    statement.second = has(Second) ? resolve(statement.second) : Statement::kOpen;
    statement.first = has(First) ? latest_ = resolve(statement.first) : Statement::kOpen;
    if (!has(Function)) statement.function.clear();
    forget_unused_operands(form, statement);
    statement.function_raises &= has(Function);
    Scope callee(target_, supplier_, true);
    callee.repair(statement.function, false);
    statement.function_result = callee.latest();
    enclosing_.push_back(statement.form);
    for (steps::Block& inner : statement.blocks) repair(inner, !form.step.is_with());
    enclosing_.pop_back();
    statement.out = has(Out) ? latest_ = bind(statement.out) : Statement::kOpen;
    made_.insert(form.makes);
    block.push_back(std::move(statement));
  }

  int resolve(int variable) const {
    if (variable < Statement::kLatest) return 1 + -variable % count_;
    const auto found = numbers_.find(variable);
    return found != numbers_.end() ? found->second : latest_;
  }

  int bind(int variable) {
    if (variable <= Statement::kOpen)
      return variable == Statement::kOpen || count_ == 0 ? ++count_ : resolve(variable);
    const auto [entry, is_new] = numbers_.try_emplace(variable, count_ + 1);
    count_ += is_new ? 1 : 0;
    return entry->second;
  }

  static constexpr std::size_t kMaxDepth = 8;

  const TargetFile& target_;
  const Supplier& supplier_;
  std::map<int, int> numbers_;  ///< the new number of each variable that is bound by now
  int latest_;
  int count_;
  std::set<std::string> made_;
  std::vector<int> enclosing_;  ///< forms
};

}  // namespace

Statement plain_statement(const TargetFile& target, int form) {
  Statement statement;
  change_form(target, statement, form);
  return statement;
}

void change_form(const TargetFile& target, Statement& statement, int form) {
  const Template& step = target.forms[form].step;
  statement.form = form;
  statement.choices.assign(step.choice_sizes().size(), 0);
  statement.operands.assign(target.forms[form].operands.size(), {});
  statement.blocks.resize(step.blocks());
}

void Place::replace(Block statements) const {
  const auto after = block->erase(block->begin() + static_cast<std::ptrdiff_t>(index));
  block->insert(after, std::make_move_iterator(statements.begin()),
                std::make_move_iterator(statements.end()));
}

void Place::unwrap() const {
  Block inner;
  for (Block& each : (*this)->blocks) std::ranges::move(each, std::back_inserter(inner));
  replace(std::move(inner));
}

std::vector<Place> places(Step& step) {
  std::vector<Place> all;
  add_places(step.body, 0, all);
  return all;
}

int count_statements(const Step& step) { return static_cast<int>(places(const_cast<Step&>(step)).size()); }

FormSet forms_of(const Step& step) {
  FormSet forms;
  for (const Place& place : places(const_cast<Step&>(step))) forms.insert(place->form);
  if (step.region) forms.insert(step.region->form);
  return forms;
}

Trigger trigger_of(const Step& step) {
  Trigger trigger;
  for (const Place& place : places(const_cast<Step&>(step))) {
    if (!std::ranges::all_of(place->operands, &Variation::is_example))
      trigger.emplace(place->form, place->operands);
  }
  return trigger;
}

bool has_growing_operand(const Step& step) {
  return std::ranges::any_of(
      trigger_of(step), [](const auto& each) { return std::ranges::any_of(each.second, &Variation::grows); });
}

void repair(const TargetFile& target, Step& step, const Supplier& supplier) {
  Scope(target, supplier, false).repair(step.body, true);
}

}  // namespace leakloop::steps
