#include "fuzz/search/guided_steps.h"

#include "steps/printer.h"
#include "steps/reader.h"

namespace leakloop::fuzz {
namespace {

/// One input in this many is an independent step: most leaks are where two features meet, and no line says
/// so.
constexpr int kIndependentStepShare = 3;

}  // namespace

GuidedSteps::GuidedSteps(Hunter& hunter, Coverage coverage, ReplayQueue& stored)
    : hunter_(hunter), steps_(hunter), coverage_(std::move(coverage)), stored_(stored) {}

std::string GuidedSteps::next_input(std::string_view parent, std::string_view donor, std::uint64_t seed) {
  if (trimming_) return next_trim();
  generate::Random random(seed);
  const bool is_independent =
      corpus_.empty() || hunter_.message().progress.steps % kIndependentStepShare == 0;
  if (is_independent) return hand_over(steps_.generator().generate(random));
  const auto found = corpus_.find(std::string(parent));
  // A costly step is mutated less often, in proportion.
  if (found == corpus_.end() || std::cmp_greater(random.below(found->second.work), steps::kUsualWork))
    return "\n";
  const auto other = corpus_.find(std::string(donor));
  const bool has_donor = other != corpus_.end() && other->second.work <= steps::kUsualWork;
  return hand_over(
      steps_.generator().mutate(found->second.step, random, has_donor ? &other->second.step : nullptr));
}

std::string GuidedSteps::next_trim() {
  while (trimming_->untried > 0) {
    steps::Step smaller = trimming_->step;
    const std::vector<steps::Place> places = steps::places(smaller);
    trimming_->untried = std::min(trimming_->untried, places.size()) - 1;
    places[trimming_->untried].unwrap();
    steps::repair(steps_.target(), smaller);
    if (!smaller.body.empty()) return hand_over(std::move(smaller));
  }
  return hand_over(trimming_->step);
}

std::string GuidedSteps::hand_over(steps::Step step) {
  std::string text = steps::print_input(steps_.target(), step);
  if (text.size() > kMaxStepBytes) return "\n";
  return pending_.emplace(std::move(text), std::move(step)).first;
}

std::string GuidedSteps::input_for(const StoredLoop& stored) const {
  const steps::TargetFile& target = steps_.target();
  if (stored.header->target != target.framework)
    throw loop::Refusal({1, 1}, "this is a closed step for " + stored.header->target);
  return steps::print_input(target, steps::read_step(target, stored.text));
}

bool GuidedSteps::test(std::string_view text, bool is_stored) {
  auto pending = std::exchange(pending_, std::nullopt);
  Candidate candidate{pending && pending->first == text ? std::move(pending->second)
                                                        : steps::read_step(steps_.target(), text)};
  if (trimming_ && candidate.step == trimming_->step) {
    finish();
    return true;
  }
  const steps::Outcome outcome = steps_.examine(candidate.step, true);
  Progress& progress = hunter_.message().progress;
  progress.replayed += is_stored ? 1 : 0;
  // The mutants of a step with a bug would mostly meet that bug again.
  if (outcome.runs.empty() || !steps::symptoms_of(outcome).empty()) return false;

  std::vector<OwnershipFeature> features;
  for (const std::uint32_t feature : outcome.features) features.push_back({mix(1, feature)});
  if (!hunter_.hunt().feedback)
    features.assign(progress.steps % kBlindKeepShare == 0 ? 1 : 0, {mix(progress.steps, 0)});
  candidate.gain = coverage_.measure(features);
  candidate.work = outcome.work();
  if (candidate.gain.size() < (trimming_ && !is_stored ? trimming_->gain.size() : 1)) return false;
  if (is_stored || !hunter_.hunt().feedback) {
    keep(candidate, is_stored);
    return true;
  }
  // A costly step is trimmed less, because it will seldom be mutated.
  const auto affordable = static_cast<std::size_t>(8 * steps::kUsualWork / (candidate.work + 1));
  candidate.untried =
      trimming_ ? trimming_->untried : (affordable > 0 ? steps::count_statements(candidate.step) : 0);
  trimming_ = std::move(candidate);
  return false;
}

void GuidedSteps::finish() {
  if (trimming_) keep(*std::exchange(trimming_, std::nullopt), false);
}

void GuidedSteps::keep(const Candidate& candidate, bool is_stored) {
  const steps::TargetFile& target = steps_.target();
  coverage_.claim(candidate.gain);
  steps_.count_as_kept(candidate.step);
  corpus_[steps::print_input(target, candidate.step)] = {candidate.step, candidate.work};
  hunter_.message().kept.push_back(
      {steps::target_line(target) + steps::print_script(target, candidate.step), Verdict::Steady, is_stored});
  stored_.exclude(hunter_.message().kept.back().loop);
}

}  // namespace leakloop::fuzz
