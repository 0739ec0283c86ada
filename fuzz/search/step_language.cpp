#include "fuzz/search/step_language.h"

#include <regex>

#include "fuzz/mutations/mutations.h"
#include "fuzz/search/replay_queue.h"
#include "steps/printer.h"
#include "steps/reader.h"

namespace leakloop::fuzz {
namespace {

/// Most leaks are where two features meet, and no line says so. So independent steps are many.
constexpr int kIndependentStepShare = 3;
/// libFuzzer offers crossover for half of its inputs, and closed steps take one offer in this many.
constexpr int kStepCrossoverShare = 8;
/// A step that the deadline has ended after this long, or after half of the campaign, is taken to hang.
constexpr double kSuspiciousSeconds = 10;

/// A step that reaches new comparisons gets up to this many attempts at them at once. Later, this share of
/// its mutants are attempts at any of its comparisons.
constexpr std::size_t kMaxAttemptsToSolve = 40;
constexpr int kSolvingPercent = 30;

/// The ways in which a call differs from its example, in words that all calls share.
std::set<std::string> ways_of(const steps::Form& form, const steps::Variations& variations) {
  std::set<std::string> ways;
  for (std::size_t index = 0; index < variations.size(); ++index) {
    const steps::Operand& operand = form.operands[index];
    const steps::Variation& variation = variations[index];
    for (const auto& [trait, value] : variation.traits) ways.insert(fmt::format("{}={}", trait, value));
    if (!variation.numbers) continue;
    if (variation.numbers->size() != operand.example.size())
      ways.insert(fmt::format("rank={}", variation.numbers->size()));
    for (const steps::Number number : *variation.numbers) {
      ways.insert(fmt::format("{}={}", operand.is_integer() ? operand.name : "size",
                              number.grows ? "new on each call" : std::to_string(number.value)));
    }
  }
  return ways.empty() ? std::set<std::string>{"example"} : ways;
}

/// Whether the error says that the installed release lacks a name, rather than that the form is broken.
bool is_lacking(const steps::Form& form, const std::string& error) {
  static const std::regex kMissingFromModule(
      R"(^(AttributeError: module |ImportError: cannot import name |ModuleNotFoundError: No module named '\w+\.))");
  static const std::regex kMissingAttribute(R"(^AttributeError: .* has no attribute '(\w+)')");
  if (!form.why_skipped.empty()) return std::regex_search(error, kMissingFromModule);
  std::smatch missing;
  return std::regex_search(error, missing, kMissingAttribute) &&
         std::ranges::any_of(steps::samples_of(form), [&](const std::string& sample) {
           return sample.find("." + missing[1].str()) != std::string::npos;
         });
}

}  // namespace

StepLanguage::StepLanguage(Hunter& hunter)
    : hunter_(hunter),
      target_(hunter.runner().target()),
      generator_(target_, hunter.runner().hunts_waste),
      opening_(generator_.opening_steps()),
      triage_(hunter.runner(), hunter.hunt().mutes, listener()),
      waste_triage_(hunter.runner(), hunter.hunt().mutes, listener()) {
  const auto lacks = [](const steps::Form& form) { return !form.is_tensor || !form.why_skipped.empty(); };
  const steps::Form& tensor = *std::ranges::find_if(target_.forms, &steps::Form::is_tensor);
  if (std::ranges::all_of(target_.forms, lacks))
    throw std::runtime_error(
        fmt::format("{}: no entry of `tensors` can run: {}", tensor.place, tensor.why_skipped));
  for (const steps::Form& form : target_.forms) {
    hunter_.message().progress.step_forms.push_back({.name = form.name,
                                                     .error = form.why_skipped,
                                                     .is_own = form.is_own,
                                                     .is_tensor = form.is_tensor,
                                                     .is_skipped = !form.why_skipped.empty(),
                                                     .must_run = form.is_own && !target_.is_built_in &&
                                                                 !form.may_only_raise &&
                                                                 !is_lacking(form, form.why_skipped)});
  }
  hunter_.message().progress.is_sanitized = target_.is_sanitized;
  hunter_.message().release = hunter.runner().name();
}

steps::Triage::Listener StepLanguage::listener() {
  return {.suspected = [this](const Finding& finding) { hunter_.suspect(finding); },
          .concluded = [this](const std::vector<Finding>& findings) { hunter_.conclude(findings); },
          .known = [this](const steps::FormSet& forms) { note_known_cause(forms); }};
}

void StepLanguage::note_known_cause(const steps::FormSet& forms) {
  generator_.note_known_cause(forms);
  // A form that always crashes leaves no other sign of having run.
  for (const int form : forms) hunter_.message().progress.step_forms[form].must_run = false;
}

Language::Tuning StepLanguage::tuning() const { return {opening_, kIndependentStepShare, steps::kUsualWork}; }

std::string StepLanguage::hand_over(steps::Step step) {
  pending_ = {steps::print_input(target_, step), std::move(step)};
  return pending_.first.size() <= kMaxStepBytes ? pending_.first : "";
}

steps::Step StepLanguage::step_of(std::string_view input) const {
  if (pending_.first == input) return pending_.second;
  const auto found = corpus_.find(std::string(input));
  return found != corpus_.end() ? found->second : steps::read_step(target_, input);
}

std::string StepLanguage::mutate(std::string_view parent, std::size_t /*max_size*/, std::uint64_t seed) {
  generate::Random random(seed);
  if (!solutions_.empty() && generator_.opening_steps() == 0) {
    steps::Step step = std::move(solutions_.back());
    solutions_.pop_back();
    return hand_over(std::move(step));
  }
  if (const auto compared = comparisons_.find(std::string(parent));
      compared != comparisons_.end() && random.percent(kSolvingPercent)) {
    std::vector<steps::Step> solutions = generator_.solutions(step_of(parent), random.pick(compared->second));
    if (!solutions.empty()) return hand_over(std::move(random.pick(solutions)));
  }
  return hand_over(parent.empty() ? generator_.generate(random) : generator_.mutate(step_of(parent), random));
}

std::string StepLanguage::cross_over(std::string_view parent, std::string_view donor,
                                     std::size_t /*max_size*/, std::uint64_t seed) {
  const auto other = corpus_.find(std::string(donor));
  if (seed % kStepCrossoverShare != 0 || other == corpus_.end()) return "";
  generate::Random random(seed);
  return hand_over(generator_.mutate(step_of(parent), random, &other->second));
}

std::string StepLanguage::trim(const std::string& input, int failures, std::uint64_t /*seed*/) {
  steps::Step smaller = step_of(input);
  const std::vector<steps::Place> places = steps::places(smaller);
  if (failures >= std::ssize(places)) return "";
  places[places.size() - 1 - failures].unwrap();
  steps::repair(target_, smaller);
  return smaller.body.empty() ? "" : hand_over(std::move(smaller));
}

std::string StepLanguage::input_for(const StoredLoop& stored) const {
  if (stored.header->target != target_.framework)
    throw loop::Refusal({1, 1}, "this is a closed step for " + stored.header->target);
  return steps::print_input(target_, steps::read_step(target_, stored.text));
}

Trial StepLanguage::check(std::string_view text) {
  const steps::Step step = step_of(text);
  const steps::Outcome outcome = examine(step, true);
  // The mutants of a step with a bug would mostly meet that bug again; and a costly step will seldom be
  // mutated. A framework's own steps are kept whole: a backward pass seldom reaches a new line of Python, so
  // trimming would take it out.
  Trial trial{.stored = {steps::target_line(target_) + steps::print_script(target_, step)},
              .work = outcome.work(),
              .may_be_kept = !outcome.runs.empty() && steps::symptoms_of(outcome).empty() &&
                             !steps::has_growing_operand(step),
              .is_worth_trimming = !target_.is_built_in && outcome.work() < 8 * steps::kUsualWork};
  for (const std::uint32_t feature : outcome.features) trial.features.push_back({mix(1, feature)});
  for (const std::uint32_t feature : outcome.native_features) trial.features.push_back({mix(2, feature)});
  native_features_.insert(outcome.native_features.begin(), outcome.native_features.end());
  hunter_.message().progress.native_features = std::ssize(native_features_);
  return trial;
}

void StepLanguage::keep(const std::string& input, std::vector<int> /*sites*/) {
  for (const int form : steps::forms_of(corpus_.try_emplace(input, step_of(input)).first->second))
    ++hunter_.message().progress.step_forms[form].counts.kept;
  if (native_features_.empty() || !hunter_.hunt().feedback) return;
  // Few steps are kept, so it costs less to run those again than to remember what each step has compared.
  steps::Outcome outcome = hunter_.runner().screen(corpus_.at(input), {.is_traced = true});
  if (outcome.comparisons.empty()) return;
  // Small numbers are compared all over a framework's headers, and are drawn in any case.
  std::ranges::sort(outcome.comparisons, std::greater(), [](const steps::Comparison& each) {
    return std::tuple(std::max(std::abs(each.left), std::abs(each.right)), each.feature, each.left);
  });
  std::vector<steps::Step> solutions;
  for (const steps::Comparison& comparison : outcome.comparisons) {
    if (solutions.size() >= kMaxAttemptsToSolve || !solved_.insert(comparison.feature).second) continue;
    for (steps::Step& step : generator_.solutions(corpus_.at(input), comparison)) {
      if (std::ranges::count(solutions, step) == 0) solutions.push_back(std::move(step));
    }
  }
  solutions_.insert(solutions_.end(), solutions.rbegin(), solutions.rend());
  comparisons_[input] = std::move(outcome.comparisons);
}

steps::Outcome StepLanguage::examine(const steps::Step& step, bool with_features) {
  const Stopwatch stopwatch;
  steps::Outcome outcome = hunter_.runner().screen(step, {.is_traced = with_features});
  count(outcome);
  if (!outcome.runs.empty()) generator_.note_work(step, outcome.work());
  const auto is_own = [&](int form) { return target_.forms[form].is_own; };
  if (target_.extends && std::ranges::none_of(steps::forms_of(step), is_own)) return outcome;
  if (hunter_.runner().hunts_waste) {
    // The audit gives kernels values that no forward pass has made, so a crash may be its own doing.
    if (!outcome.crash.empty()) hunter_.count_unmeasured(outcome.crash);
    waste_triage_.examine(step, outcome);
    return outcome;
  }
  if (!target_.has_own_operands() || generator_.opening_steps() == 0 ||
      hunter_.runner().seconds_left() < hunter_.hunt().seconds / 3)
    triage_.allow_audits();
  if (!outcome.was_cut_short) {
    triage_.examine(step, outcome);
  } else if (outcome.is_too_slow) {
    hunter_.count_unmeasured("its operands took far longer than their examples");
  } else if (stopwatch.seconds() < std::min(kSuspiciousSeconds, hunter_.hunt().seconds / 2)) {
    hunter_.count_unmeasured("the time was up while it was running");
  } else {
    const std::string reason =
        fmt::format("it had run for {:.0f} s when the time was up", stopwatch.seconds());
    hunter_.conclude({steps::unconfirmed(hunter_.runner(), {step, {steps::Symptom::Kind::Hang}}, reason)});
  }
  return outcome;
}

void StepLanguage::count(const steps::Outcome& outcome) {
  using Result = steps::StatementResult;
  Progress& progress = hunter_.message().progress;
  ++progress.loops;
  ++progress.steps;
  progress.passes += outcome.passes;
  progress.saved_tensors += outcome.saved_tensors;
  progress.unjudged_tensors += outcome.unjudged_tensors;
  progress.raised += std::ranges::count(outcome.statements, Result::kRaised, &Result::flags) > 0 ? 1 : 0;
  if (!outcome.unmeasured.empty()) hunter_.count_unmeasured(outcome.unmeasured);
  for (const Result& statement : outcome.statements) {
    StepForm& form = progress.step_forms[statement.form];
    ++form.counts.emitted;
    form.counts.dropped += statement.flags == 0 ? 1 : 0;
    form.counts.raised += statement.flags == Result::kRaised ? 1 : 0;
    if (!statement.operands.empty() && (statement.flags != 0 || outcome.hung)) {
      const bool has_returned = (statement.flags & Result::kRan) != 0;
      generator_.note_call(statement.form, statement.operands, has_returned);
      if (form.is_own) {
        for (const std::string& way : ways_of(target_.forms[statement.form], statement.operands))
          ++form.variations[way][has_returned ? 0 : 1];
      }
    }
    if (!form.error.empty() || statement.error.empty()) continue;
    form.error = statement.error;
    form.must_run = form.must_run && !is_lacking(target_.forms[statement.form], form.error);
  }
}

}  // namespace leakloop::fuzz
