#include "steps/shrink.h"

#include <fmt/format.h>

#include <algorithm>

#include "properties/plumbing/text.h"
#include "steps/operands/shrink.h"

namespace leakloop::steps {
namespace {

class Shrinker {
 public:
  Shrinker(const TargetFile& target, Step step, const Test& holds)
      : target_(target), step_(std::move(step)), holds_(holds) {}

  Step take() && { return std::move(step_); }

  /// Each pass returns whether it has improved the step.
  bool drop() {
    bool improved = step_.region && (attempt({step_.body}) || move_region_inside());
    improved |= for_each_place([&](std::size_t index) {
      return attempt_at(index, [](const Place& place) { place.replace({}); }) ||
             (!at(index).blocks.empty() && attempt_at(index, [](const Place& place) { place.unwrap(); })) ||
             (!at(index).function.empty() && attempt_at(index, inline_function));
    });
    return improved;
  }

  bool simplify() {
    bool improved = false;
    for (std::size_t choice = 0; step_.region && choice < step_.region->choices.size(); ++choice) {
      Step candidate = step_;
      candidate.region->choices[choice] = 0;
      improved |= attempt(std::move(candidate));
    }
    return for_each_place([&](std::size_t index) {
             return use_basic_form(index) || simplify_statement(index) || simplify_operands(index);
           }) ||
           improved;
  }

 private:
  /// The variables of a function are its own, so the inlined statements go on with the latest tensor instead.
  static void inline_function(const Place& place) {
    Step inlined{std::move(place->function)};
    for (const Place& each : places(inlined)) each->first = each->second = each->out = Statement::kOpen;
    inlined.body.front().first = place->first;
    place.replace(std::move(inlined.body));
  }

  const Statement& at(std::size_t index) { return *places(step_)[index]; }

  bool attempt(Step candidate) {
    repair(target_, candidate);
    if (candidate.body.empty() || candidate == step_ || std::ranges::count(tried_, candidate) > 0)
      return false;
    tried_.push_back(candidate);
    if (!holds_(candidate)) return false;
    step_ = std::move(candidate);
    return true;
  }

  bool attempt_at(std::size_t index, const std::function<void(const Place&)>& edit) {
    Step candidate = step_;
    edit(places(candidate)[index]);
    return attempt(std::move(candidate));
  }

  /// From the last statement to the first, so that users go before what they use.
  bool for_each_place(const std::function<bool(std::size_t)>& improve) {
    bool improved = false;
    for (std::size_t index = places(step_).size(); index-- > 0;)
      improved |= index < places(step_).size() && improve(index);
    return improved;
  }

  /// A leak that does not need its region to outlast the step is no regional one.
  bool move_region_inside() {
    Statement inside = *step_.region;
    inside.blocks = {step_.body};
    return attempt({{std::move(inside)}});
  }

  bool use_basic_form(std::size_t index) {
    const int current = at(index).form;
    const Form& form = target_.forms[current];
    for (int number = 0; number < (form.is_basic ? current : std::ssize(target_.forms)); ++number) {
      const Form& basic = target_.forms[number];
      // A statement that changes a variable can give way to one that makes it.
      const bool makes_the_same =
          basic.makes == form.makes ||
          (!form.step.may_have(Piece::Kind::Out) && std::ranges::count(form.uses, basic.makes) > 0);
      const bool is_alike = makes_the_same && basic.step.blocks() == form.step.blocks() &&
                            (basic.is_tensor ? !form.step.may_have(Piece::Kind::First) : !form.is_tensor) &&
                            std::ranges::all_of(basic.uses, [&](const std::string& used) {
                              return std::ranges::count(form.uses, used) > 0;
                            });
      if (basic.is_basic && basic.why_skipped.empty() && is_alike &&
          attempt_at(index, [&](const Place& place) { change_form(target_, *place, number); }))
        return true;
    }
    return false;
  }

  bool simplify_statement(std::size_t index) {
    const Statement statement = at(index);
    for (std::size_t choice = 0; choice < statement.choices.size(); ++choice) {
      if (statement.choices[choice] > 0 &&
          attempt_at(index, [&](const Place& place) { place->choices[choice] = 0; }))
        return true;
    }
    for (int Statement::* variable : {&Statement::first, &Statement::second}) {
      if (statement.*variable > 1 && attempt_at(index, [&](const Place& place) { (*place).*variable = 1; }))
        return true;
    }
    return statement.function_raises &&
           attempt_at(index, [](const Place& place) { place->function_raises = false; });
  }

  bool simplify_operands(std::size_t index) {
    const Variations before = at(index).operands;
    return_to_example({target_.forms[at(index).form].operands, before}, [&](const Variations& candidate) {
      return attempt_at(index, [&](const Place& place) { place->operands = candidate; });
    });
    return at(index).operands != before;
  }

  const TargetFile& target_;
  Step step_;
  const Test& holds_;
  std::vector<Step> tried_;
};

std::size_t indentation_of(std::string_view line) { return line.find_first_not_of(" \t"); }

}  // namespace

Step drop_statements(const TargetFile& target, Step step, const Test& holds) {
  Shrinker shrinker(target, std::move(step), holds);
  while (shrinker.drop()) {
  }
  return std::move(shrinker).take();
}

Step shrink(const TargetFile& target, Step step, const Test& holds) {
  Shrinker shrinker(target, std::move(step), holds);
  while (shrinker.drop() || shrinker.simplify()) {
  }
  return std::move(shrinker).take();
}

Step without_needless_guards(Step step, const Test& holds) {
  Step unguarded = step;
  for (const Place& place : places(unguarded)) place->is_caught = false;
  if (holds(unguarded)) return unguarded;
  for (const Place& place : places(step)) {
    if (std::exchange(place->is_caught, false)) place->is_caught = !holds(step);
  }
  return step;
}

std::string shrink_lines(const std::string& script, const std::function<bool(const std::string&)>& holds) {
  std::vector<std::string_view> lines = lines_of(script);
  std::erase_if(
      lines, [](std::string_view line) { return trimmed(line).empty() || trimmed(line).starts_with('#'); });
  const auto text_of = [](const std::vector<std::string_view>& kept) {
    return fmt::format("{}\n", fmt::join(kept, "\n"));
  };
  for (std::size_t before = 0; std::exchange(before, lines.size()) != lines.size();) {
    for (std::ptrdiff_t index = std::ssize(lines); index-- > 0;) {
      std::vector<std::string_view> fewer = lines;
      const auto first = fewer.begin() + index;
      fewer.erase(first, std::find_if(first + 1, fewer.end(), [&](std::string_view line) {
                    return indentation_of(line) <= indentation_of(*first);
                  }));
      if (holds(text_of(fewer))) lines = std::move(fewer);
    }
  }
  return text_of(lines);
}

}  // namespace leakloop::steps
