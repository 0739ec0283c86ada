#include "fuzz/search/unguided_search.h"

#include <rapidcheck.h>

#include "fuzz/search/loop_language.h"
#include "fuzz/search/step_language.h"
#include "properties/generate/property.h"
#include "properties/loop/printer.h"

namespace leakloop::fuzz {
namespace {

/// RapidCheck goes through its sizes once in a batch.
constexpr int kBatch = 101;
/// PyTorch takes over twice as long for a loop of full size, so most of its batches are of short ones.
constexpr int kShortSize = 3;
constexpr int kFullSizeShare = 16;

void check_batch_of_loops(Hunter& hunter, LoopLanguage& loops, std::uint64_t seed, int runs,
                          bool may_be_short) {
  const TargetProfile& profile = hunter.hunt().target.profile();
  std::string found;
  const Property property = [&](const generate::Specimen& specimen) -> std::optional<std::string> {
    hunter.report();
    const bool is_shrinking = !found.empty();
    if (!is_shrinking && hunter.is_done()) return std::nullopt;
    if (!is_shrinking) loops.count_forms(generate::form_uses(specimen));
    const Report report = is_shrinking ? loops.re_examine(specimen.program, found)
                                       : loops.examine(specimen.program, specimen.prediction);
    // RapidCheck's shrinking does not confirm a finding in a fresh process, and so is left out where that is
    // needed.
    if (profile.loops_interfere) loops.note_causes(report, loop::print(specimen.program.loop));
    loops.conclude();
    if (!loops.has_new_cause(report)) return std::nullopt;
    if (!is_shrinking) found = report.signature;
    return report.signature;
  };
  if (const auto failure =
          falsify(property, seed, runs, may_be_short && profile.is_slow_to_run ? kShortSize : kFullSize)) {
    loops.note_causes(loops.re_examine(loop::compile(loop::Loop(failure->loop)), failure->signature),
                      loop::print(failure->loop));
    loops.conclude();
  }
}

/// RapidCheck draws the steps. Their shrinking is the triage's, because only a shrunk step has a signature to
/// pin.
void check_batch_of_steps(Hunter& hunter, StepLanguage& steps, std::uint64_t seed, int runs) {
  const rc::Gen<steps::Step> any_step = [&](const rc::Random& source, int size) {
    generate::Random random(rc::Random(source).next());
    return rc::shrinkable::just(
        steps.generator().generate(random, 2 + size * steps::Generator::kFullSize / rc::kNominalSize));
  };
  rc::Random random(seed);
  for (int size = 0; size < runs && !hunter.is_done(); ++size) {
    steps.examine(any_step(random.split(), size).value());
    hunter.report();
  }
}

void hunt_with_rapidcheck(Hunter& hunter) {
  const Hunt& hunt = hunter.hunt();
  std::optional<LoopLanguage> loops;
  if (hunt.has_loops) loops.emplace(hunter, false);
  std::optional<StepLanguage> steps;
  if (hunt.steps) steps.emplace(hunter);
  generate::Random seeds(hunt.seed);
  for (std::int64_t loop_batches = 0; !hunter.is_done();) {
    const std::int64_t left = hunt.runs > 0 ? hunt.runs - hunter.message().progress.loops : kBatch;
    const auto runs = static_cast<int>(std::min<std::int64_t>(kBatch, left));
    if (hunter.is_turn_of_steps()) {
      check_batch_of_steps(hunter, *steps, seeds.next(), runs);
    } else {
      check_batch_of_loops(hunter, *loops, seeds.next(), runs, ++loop_batches % kFullSizeShare != 0);
    }
  }
}

/// The statement with each alternative of its first choice.
steps::Block alternatives_of(const steps::TargetFile& target, int form) {
  const std::vector<int> sizes = target.forms[form].step.choice_sizes();
  steps::Block statements(sizes.empty() ? 1 : sizes[0], steps::plain_statement(target, form));
  for (int alternative = 1; alternative < std::ssize(statements); ++alternative)
    statements[alternative].choices[0] = alternative;
  return statements;
}

/// A form raises StopIteration to say that this alternative and the later ones do not exist for the case.
bool is_exhausted(const steps::Outcome& outcome, int form) {
  return std::ranges::any_of(outcome.statements, [&](const steps::StatementResult& statement) {
    return statement.form == form && statement.error.starts_with("StopIteration");
  });
}

/// Takes the user's alternatives in their order, each with all the alternatives of the maker.
void sweep_pair(Hunter& hunter, StepLanguage& steps, int maker, int user) {
  const steps::TargetFile& target = steps.target();
  steps::Block makers = alternatives_of(target, maker);
  for (const steps::Statement& use : alternatives_of(target, user)) {
    steps::Block with_more;
    for (const steps::Statement& make : makers) {
      if (hunter.is_done()) return;
      steps::Step step{{make, use}};
      steps::repair(target, step);
      const steps::Outcome outcome = steps.examine(step);
      hunter.report();
      if (is_exhausted(outcome, maker)) break;
      if (!is_exhausted(outcome, user)) with_more.push_back(make);
    }
    makers = std::move(with_more);
  }
}

/// Checks each form that makes a variable with each form that uses it. The jobs share the makers.
void sweep(Hunter& hunter) {
  StepLanguage steps(hunter);
  const steps::TargetFile& target = steps.target();
  const auto is_swept = [&](int form) {
    return target.forms[form].is_own && target.forms[form].why_skipped.empty();
  };
  for (int maker = hunter.hunt().job; maker < std::ssize(target.forms); maker += hunter.hunt().jobs) {
    for (int user = 0; user < std::ssize(target.forms) && is_swept(maker); ++user) {
      if (is_swept(user) && std::ranges::count(target.forms[user].uses, target.forms[maker].makes) > 0)
        sweep_pair(hunter, steps, maker, user);
    }
  }
}

}  // namespace

void hunt_without_guidance() {
  reporting_errors([] {
    Hunter hunter(Hunt::from_environment());
    hunter.hunt().steps&& hunter.hunt().steps->sweeps ? sweep(hunter) : hunt_with_rapidcheck(hunter);
    hunter.finish();
  });
}

}  // namespace leakloop::fuzz
