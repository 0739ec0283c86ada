#include "fuzz/search/loop_language.h"

#include "fuzz/campaign/repro.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"
#include "steps/script.h"

namespace leakloop::fuzz {
namespace {

/// Independent loops find shallow bugs soonest, and give the corpus a broad base.
constexpr int kOpeningLoops = 400, kIndependentShare = 6;
/// Trimming gives up after this many smaller loops have failed, or at this size.
constexpr int kTrims = 5;
constexpr std::size_t kSmallEnoughBytes = 300;

// Work is counted in operations.
constexpr std::int64_t kElementsPerOperation = 10'000;
constexpr std::int64_t kWorkOfAnyInput = 100;
constexpr std::int64_t kUsualWork = 200;

/// Gradients are checked on one loop in this many.
constexpr int kGradientShare = 8;
/// Failing allocations gets about one part in this many of a campaign's work; and the first few loops of each
/// situation, even without credit.
constexpr int kFailureShare = 8;
constexpr int kRareBelow = 2;
constexpr std::int64_t kMaxAllocationsToFail = 64;
/// This much work takes a few tenths of a second. One loop of huge tensors could otherwise hold a campaign up
/// for a minute.
constexpr std::int64_t kMaxWorkToFail = 200'000;

std::int64_t work_of(const Report& report) {
  const loop::Usage& usage = report.prediction.trace.last;
  return kWorkOfAnyInput + usage.operations + usage.elements / kElementsPerOperation;
}

}  // namespace

LoopLanguage::LoopLanguage(Hunter& hunter, bool is_guided)
    : hunter_(hunter), hunt_(hunter.hunt()), is_guided_(is_guided), target_(hunt_.open()) {
  if (!target_->is_transparent()) coverage_proxy_ = engine_target({});
  hunter_.message().progress.forms.resize(generate::form_names().size());
  if (is_guided) hunter_.message().progress.mutators.resize(mutator_names().size());
}

Language::Tuning LoopLanguage::tuning() const { return {kOpeningLoops, kIndependentShare, kUsualWork}; }

bool LoopLanguage::is_opening() {
  const Progress& progress = hunter_.message().progress;
  return progress.loops - progress.steps < kOpeningLoops;
}

std::string LoopLanguage::hand_over(std::optional<Input> input) {
  pending_ = std::move(input);
  return pending_ ? pending_->text : "";
}

std::string LoopLanguage::mutate(std::string_view parent, std::size_t max_size, std::uint64_t seed) {
  return hand_over(mutator_.mutate(parent, std::min(max_size, kMaxInputBytes), seed));
}

std::string LoopLanguage::cross_over(std::string_view parent, std::string_view donor, std::size_t max_size,
                                     std::uint64_t seed) {
  return hand_over(mutator_.cross_over(parent, donor, std::min(max_size, kMaxInputBytes), seed));
}

std::string LoopLanguage::trim(const std::string& input, int failures, std::uint64_t seed) {
  return failures < kTrims && input.size() > kSmallEnoughBytes ? hand_over(mutator_.trim(input, seed)) : "";
}

Trial LoopLanguage::check(std::string_view text) {
  std::optional<Input> input = std::exchange(pending_, std::nullopt);
  last_.reset();
  if (!hunt_.pinned.empty()) {
    note_causes(re_examine(loop::compile_text(text), hunt_.pinned), std::string(text));
    return {};
  }
  if (!input || input->text != text) input = {std::string(text), generate::predict(loop::parse(text))};
  generate::FormUses uses = generate::form_uses(input->specimen);
  Trial trial;
  const Report report =
      examine(input->specimen.program, std::move(input->specimen.prediction), &trial.features);
  note_causes(report, input->text);
  trial.stored = {input->text, report.expected};
  trial.work = work_of(report);
  trial.may_be_kept = report.expected != Verdict::Undecided;
  trial.is_worth_trimming = !input->mutators.empty();
  last_ = {std::move(uses), std::move(input->mutators), trial.work, report.error.has_value()};
  return trial;
}

void LoopLanguage::note_gain(bool has_gained, bool is_trim) {
  if (!last_) return;
  count_forms(last_->uses, has_gained);
  for (const int mutator : last_->mutators) {
    hunter_.message().progress.mutators[mutator] +=
        {1, last_->uses.dropped.empty() ? 0 : 1, last_->has_raised ? 1 : 0, has_gained ? 1 : 0};
  }
  if (!last_->mutators.empty() && hunt_.feedback && !is_trim && !is_opening())
    mutator_.learn(last_->mutators, last_->uses.emitted, last_->work, has_gained);
}

void LoopLanguage::keep(const std::string& input, std::vector<int> sites) {
  mutator_.note_rare_sites(input, std::move(sites));
}

Report LoopLanguage::examine(const loop::Program& program, model::Prediction prediction,
                             std::vector<OwnershipFeature>* features) {
  Progress& progress = hunter_.message().progress;
  ++progress.loops;
  progress.raised += static_cast<int>(prediction.trace.error.has_value());
  CheckOptions options{.budget = loop::Budget::for_campaigns(),
                       .explain_growth = hunt_.goal == Hunt::Goal::Growth,
                       .ownership_features = features};
  if (hunt_.goal == Hunt::Goal::Waste) options.invariants = Invariants::only(Invariant::Waste);
  if (coverage_proxy_ && features != nullptr) leakloop::check(program, prediction, *coverage_proxy_, options);
  if (target_->profile().loops_interfere) return examine_and_confirm(program, std::move(prediction));
  Report report = leakloop::check(program, std::move(prediction), *target_, options);
  if (hunt_.goal != Hunt::Goal::Leaks) return report;
  if (samples_failures(report))
    check_further(program, *target_, Invariant::AllocationFailure, options, report);
  if (progress.loops % kGradientShare == 0 &&
      std::ranges::any_of(report.trace.samples, &Sample::ran_backward))
    check_further(program, *target_, Invariant::Gradients, options, report);
  return report;
}

/// An earlier loop may have damaged the worker, so only what a fresh one shows too is a finding.
Report LoopLanguage::examine_and_confirm(const loop::Program& program, model::Prediction prediction) {
  CheckOptions options{.budget = loop::Budget::for_campaigns(),
                       .explain_growth = hunt_.goal == Hunt::Goal::Growth,
                       .fresh = false};
  Report report = leakloop::check(program, std::move(prediction), *target_, options);
  if (report.trace.exhausted) hunter_.count_unmeasured(*report.trace.exhausted);
  if (!has_new_cause(report)) return report;
  options.fresh = true;
  return leakloop::check(program, std::move(report.prediction), *target_, options);
}

/// Work is counted in operations rather than seconds, so that a seed always samples the same loops.
bool LoopLanguage::samples_failures(const Report& report) {
  const loop::Usage& usage = report.trace.last;
  const std::int64_t iterations = report.trace.stopped_in + 2;
  const std::int64_t to_fail = 2 * usage.allocations / iterations;
  const std::int64_t one_run =
      3 * (usage.operations + report.prediction.trace.last.elements / 100) / iterations;
  credit_ += usage.operations;
  if (to_fail > kMaxAllocationsToFail || to_fail * one_run > kMaxWorkToFail ||
      report.verdict != report.expected)
    return false;
  const std::bitset<32> situations(report.trace.allocation_situations);
  bool is_rare = false;
  for (std::size_t i = 0; i < situations.size(); ++i) is_rare |= situations[i] && failed_in_[i] < kRareBelow;
  if (credit_ <= 0 && !is_rare) return false;
  for (std::size_t i = 0; i < situations.size(); ++i)
    failed_in_[i] += static_cast<int>(situations[i] && failed_in_[i] < kRareBelow);
  credit_ -= kFailureShare * to_fail * one_run;
  return true;
}

Report LoopLanguage::re_examine(const loop::Program& program, const std::string& signature) {
  return leakloop::check(program, *target_,
                         options_for(signature, {.budget = hunt_.budget(),
                                                 .explain_growth = check_of(signature) == kGrowthCheck,
                                                 .fresh = false}));
}

void LoopLanguage::count_forms(const generate::FormUses& uses, bool was_kept) {
  std::vector<generate::FormCounts>& counts = hunter_.message().progress.forms;
  for (const int form : uses.emitted) {
    ++counts[form].emitted;
    counts[form].kept += was_kept ? 1 : 0;
  }
  for (const int form : uses.dropped) {
    ++counts[form].dropped;
    counts[form].kept -= was_kept ? 1 : 0;
  }
  for (const int form : uses.raised) ++counts[form].raised;
}

bool LoopLanguage::has_new_cause(const Report& report) const {
  if (!hunt_.pinned.empty()) return report.shows(hunt_.pinned);
  return (hunt_.goal == Hunt::Goal::Growth ? report.verdict == Verdict::Grows : is_bug(report.verdict)) &&
         std::ranges::any_of(report.signatures(),
                             [&](const std::string& each) { return !causes_.contains(cause_of(each)); });
}

void LoopLanguage::note_causes(const Report& report, const std::string& loop) {
  if (!has_new_cause(report)) return;
  if (hunt_.role == Hunt::Role::Bare) {
    fmt::print(stderr, "leakloop: {}: {}\nDEDUP_TOKEN: {}\n", name_of(report.verdict), report.message,
               report.signature);
    std::abort();
  }
  for (const std::string& signature : report.signatures()) {
    if (causes_.emplace(cause_of(signature)).second) unconcluded_.push_back({report, signature, loop});
  }
}

void LoopLanguage::conclude() {
  for (Sighted& sighted : std::exchange(unconcluded_, {})) hunter_.conclude(triage(std::move(sighted)));
}

std::vector<Finding> LoopLanguage::triage(Sighted sighted) {
  const Hunt pinned{
      .target = hunt_.target, .goal = hunt_.goal, .pinned = sighted.signature, .mutes = hunt_.mutes};
  const Finding unshrunk = unshrunk_finding(sighted.loop, sighted.report, pinned, *target_);
  const bool has_evidence = !target_->is_transparent() && sighted.report.verdict == Verdict::Leak;
  Sighting sighting{{{sighted.signature}}};
  if (!hunt_.mutes.reason_for(sighted.signature)) hunter_.suspect(unshrunk);
  // Evidence takes less time than shrinking, and may show that there is nothing new to shrink.
  if (has_evidence) {
    steps::add_evidence(hunter_.runner(), sighted.loop, sighted.report);
    sighting = sighting_of(sighted.report);
  }
  std::vector<Finding> findings = findings_of(sighting, unshrunk, hunt_.mutes);
  if (findings.back().status == Finding::Status::Muted) return findings;
  if (std::ranges::all_of(sighting.causes,
                          [&](const auto& cause) { return hunter_.has_found(cause.signature); }))
    return {};
  // The minimiser starts a process for every step.
  const bool minimises = is_guided_ && !target_->profile().is_slow_to_start;
  return shrunk_findings(
      sighted.loop, pinned, *target_,
      {.minimiser = minimises ? Effort::before_passes() : Effort(), .on_check = [this] { hunter_.report(); }},
      has_evidence ? &hunter_.runner() : nullptr);
}

}  // namespace leakloop::fuzz
