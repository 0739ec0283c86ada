#include "properties/generate/property.h"

#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include "properties/loop/edit.h"
#include "properties/loop/printer.h"
#include "properties/shrink/shrink.h"

namespace leakloop {
namespace {

/// Shared, because RapidCheck copies its values freely.
struct Case {
  std::shared_ptr<const generate::Specimen> specimen;  ///< null if shrinking left the language
};

[[maybe_unused]] void showValue(const Case& value, std::ostream& out) {
  if (value.specimen) out << loop::print(value.specimen->program.loop);
}

Case without_statement(const Case& original, std::size_t index) {
  loop::Loop loop = original.specimen->program.loop;
  loop::places(loop)[index].replace({});
  loop::remove_dependents(loop);
  try {
    if (loop != original.specimen->program.loop)
      return {std::make_shared<generate::Specimen>(generate::predict(std::move(loop)))};
  } catch (const loop::Refusal&) {  // NOLINT(bugprone-empty-catch): it is no candidate then
  }
  return {};
}

rc::Gen<Case> any_loop(int max_size) {
  return [max_size](const rc::Random& random, int size) {
    const auto make = [seed = rc::Random(random).next(), size, max_size] {
      return Case{std::make_shared<generate::Specimen>(
          generate::generate(seed, 1 + size * max_size / (rc::kNominalSize + 1)))};
    };
    return rc::shrinkable::shrinkRecur(make(), [](const Case& value) {
      loop::Loop copy = value.specimen ? value.specimen->program.loop : loop::Loop{{loop::Stmt{}}};
      return rc::seq::map(rc::seq::range<std::size_t>(0, loop::places(copy).size()),
                          [value](std::size_t index) { return without_statement(value, index); });
    });
  };
}

}  // namespace

std::optional<Counterexample> falsify(const Property& property, std::uint64_t seed, int runs, int max_size) {
  std::optional<Counterexample> smallest;
  const rc::Gen<Case> loops = any_loop(max_size);
  const auto holds = [&] {
    const Case drawn = *loops;
    if (!drawn.specimen) return true;
    const std::optional<std::string> signature = property(*drawn.specimen);
    if (!signature || (smallest && *signature != smallest->signature)) return true;
    smallest = {drawn.specimen->program.loop, *signature};
    return false;
  };
  rc::detail::TestListenerAdapter quiet;
  const rc::detail::TestResult result = rc::detail::checkTestable(
      holds, rc::detail::TestMetadata(), rc::detail::TestParams{.seed = seed, .maxSuccess = runs}, quiet);
  if (!smallest && !result.is<rc::detail::SuccessResult>()) {
    std::ostringstream message;
    rc::detail::printResultMessage(result, message);
    throw std::logic_error("a property threw: " + message.str());
  }
  return smallest;
}

std::optional<Counterexample> find_bug(Target& target, Invariants invariants, std::uint64_t seed, int runs) {
  const CheckOptions options{
      .budget = loop::Budget::for_campaigns(), .invariants = invariants, .explain_growth = false};
  const auto property = [&](const generate::Specimen& specimen) {
    const Report report = check(specimen.program, specimen.prediction, target, options);
    return is_bug(report.verdict) ? std::optional(report.signature) : std::nullopt;
  };
  std::optional<Counterexample> found = falsify(property, seed, runs);
  if (found) found->loop = shrink(found->loop, found->signature, target, options);
  return found;
}

}  // namespace leakloop
