#include "steps/operands/shrink.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace leakloop::steps {
namespace {

class OperandShrinker {
 public:
  OperandShrinker(Arguments arguments, const std::function<bool(const Variations&)>& accept)
      : arguments_(std::move(arguments)), accept_(accept) {}

  /// Operands may have to agree, so each difference is taken from all of them before it is taken from one.
  void shrink() {
    for_all_then_each([](Arguments& arguments, int operand) { arguments[operand] = {}; });
    std::set<std::string> traits;
    for (const Variation& variation : arguments_.variations()) {
      for (const auto& [trait, value] : variation.traits) traits.insert(trait);
    }
    for (const std::string& trait : traits)
      for_all_then_each([&](Arguments& arguments, int operand) { arguments[operand].traits.erase(trait); });
    for_all_then_each([](Arguments& arguments, int operand) { arguments[operand].numbers.reset(); });
    for_all_then_each([](Arguments& arguments, int operand) {
      const Numbers& example = arguments.operands()[operand].example;
      const bool is_higher = arguments.numbers(operand).size() > example.size();
      if (is_higher) arguments.set_rank(operand, example.size(), 1);
      while (arguments.numbers(operand).size() < example.size()) {
        const std::size_t rank = arguments.numbers(operand).size() + 1;
        arguments.set_rank(operand, rank, example[example.size() - rank].value);
      }
    });
    for (const Slot slot : arguments_.slots()) {
      std::vector<Slot> alike = arguments_.slots();
      std::erase_if(alike, [&](Slot each) {
        return arguments_.at(each) != arguments_.at(slot) ||
               arguments_.example_at(each) != arguments_.example_at(slot);
      });
      shrink_number(alike);
      if (alike.size() > 1) attempt_number({slot}, goal_of(slot));
    }
  }

 private:
  bool attempt(Arguments candidate) {
    if (candidate.variations() == arguments_.variations() || !accept_(candidate.variations())) return false;
    arguments_ = std::move(candidate);
    return true;
  }

  void for_all_then_each(const std::function<void(Arguments&, int)>& edit) {
    const auto count = static_cast<int>(arguments_.operands().size());
    Arguments all = arguments_;
    for (int operand = 0; operand < count; ++operand) edit(all, operand);
    if (attempt(std::move(all))) return;
    for (int operand = 0; operand < count; ++operand) {
      Arguments one = arguments_;
      edit(one, operand);
      attempt(std::move(one));
    }
  }

  Number goal_of(Slot slot) const { return arguments_.example_at(slot).value_or(Number{1}); }

  bool attempt_number(const std::vector<Slot>& slots, Number number) {
    Arguments candidate = arguments_;
    for (const Slot slot : slots) candidate.set(slot, number);
    return attempt(std::move(candidate));
  }

  void shrink_number(const std::vector<Slot>& slots) {
    const Number goal = goal_of(slots[0]);
    Number failing = *arguments_.at(slots[0]);
    if (failing == goal || attempt_number(slots, goal)) return;
    if (failing.grows && attempt_number(slots, {goal.value, true})) return;
    for (std::int64_t passing = goal.value; std::abs(failing.value - passing) > 1;) {
      const std::int64_t middle = std::midpoint(passing, failing.value);
      (attempt_number(slots, {middle, failing.grows}) ? failing.value : passing) = middle;
    }
  }

  Arguments arguments_;
  const std::function<bool(const Variations&)>& accept_;
};

}  // namespace

void return_to_example(Arguments arguments, const std::function<bool(const Variations&)>& accept) {
  OperandShrinker(std::move(arguments), accept).shrink();
}

}  // namespace leakloop::steps
