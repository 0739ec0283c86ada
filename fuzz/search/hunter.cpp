#include "fuzz/search/hunter.h"

#include <unistd.h>

#include "properties/corpus/entry.h"
#include "properties/plumbing/process.h"

namespace leakloop::fuzz {
namespace {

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
constexpr double kProgressSeconds = 0.25;
constexpr double kFullProgressSeconds = 2;
/// Where a target takes both kinds of input, one in this many is a loop. The model knows few features, so
/// closed steps find far more.
constexpr int kLoopShare = 5;

}  // namespace

Hunter::Hunter(Hunt hunt)
    : hunt_(std::move(hunt)), runner_(hunt_.steps ? std::make_unique<steps::Runner>(*hunt_.steps) : nullptr) {
  if (!hunt_.has_loops) return;
  target_ = hunt_.open();
  if (!target_->is_transparent()) stand_in_ = engine_target({});
  message_.progress.forms.resize(generate::form_names().size());
}

Report Hunter::examine(const loop::Program& program, model::Prediction prediction,
                       std::vector<OwnershipFeature>* features) {
  Progress& progress = message_.progress;
  ++progress.loops;
  progress.raised += static_cast<int>(prediction.trace.error.has_value());
  CheckOptions options{.budget = loop::Budget::for_campaigns(),
                       .explain_growth = hunt_.growth,
                       .ownership_features = features};
  if (stand_in_ && features != nullptr) check(program, prediction, *stand_in_, options);
  if (target_->profile().loops_interfere) return examine_and_confirm(program, std::move(prediction));
  Report report = check(program, std::move(prediction), *target_, options);
  if (hunt_.growth) return report;
  if (samples_failures(report))
    check_further(program, *target_, Invariant::AllocationFailure, options, report);
  if (progress.loops % kGradientShare == 0 &&
      std::ranges::any_of(report.trace.samples, &Sample::ran_backward))
    check_further(program, *target_, Invariant::Gradients, options, report);
  return report;
}

/// An earlier loop may have damaged the worker, so only what a fresh one shows too is a finding.
Report Hunter::examine_and_confirm(const loop::Program& program, model::Prediction prediction) {
  CheckOptions options{
      .budget = loop::Budget::for_campaigns(), .explain_growth = hunt_.growth, .fresh = false};
  Report report = check(program, std::move(prediction), *target_, options);
  if (report.trace.exhausted) count_unmeasured(*report.trace.exhausted);
  if (!is_new_finding(report)) return report;
  options.fresh = true;
  return check(program, std::move(report.prediction), *target_, options);
}

/// Work is counted in operations rather than seconds, so that a seed always samples the same loops.
bool Hunter::samples_failures(const Report& report) {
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

Report Hunter::re_examine(const loop::Program& program, const std::string& signature) {
  return check(program, *target_,
               options_for(signature, {.budget = hunt_.budget(),
                                       .explain_growth = check_of(signature) == kGrowthCheck,
                                       .fresh = false}));
}

bool Hunter::is_new_finding(const Report& report) const {
  if (!hunt_.pinned.empty()) return report.shows(hunt_.pinned);
  return (hunt_.growth ? report.verdict == Verdict::Grows : is_bug(report.verdict)) &&
         std::ranges::any_of(report.signatures(),
                             [&](const std::string& each) { return !announced_.contains(cause_of(each)); });
}

void Hunter::announce(const Report& report, const std::string& loop) {
  for (const std::string& signature : report.signatures()) {
    if (announced_.emplace(cause_of(signature)).second)
      message_.found.push_back({signature, loop, seconds(), message_.progress.loops});
  }
}

void Hunter::announce(const steps::Finding& finding) {
  message_.found.push_back({finding.signature, finding.repro, seconds(), message_.progress.loops, true,
                            finding.verdict, finding.statements, finding.is_of_base});
}

void Hunter::count_unmeasured(const std::string& why) {
  if (message_.progress.unmeasured++ == 0) message_.progress.measuring_failure = why;
}

void Hunter::count_forms(const generate::FormUses& uses, bool was_kept) {
  std::vector<generate::FormCounts>& counts = message_.progress.forms;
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

bool Hunter::is_turn_of_steps() const {
  const Progress& progress = message_.progress;
  return hunt_.steps && (!hunt_.has_loops || kLoopShare * (progress.loops - progress.steps) > progress.loops);
}

bool Hunter::is_done() const {
  return (hunt_.runs > 0 && message_.progress.loops >= hunt_.runs) ||
         (hunt_.seconds > 0 && seconds() >= hunt_.seconds);
}

void Hunter::report() {
  if (!message_.found.empty() || seconds() >= next_report_) send();
}

void Hunter::report_shrinking() {
  // The driver stops a worker soon after the time is up, so it must then hear of this at once.
  message_.is_shrinking = true;
  if (!was_shrinking_ && hunt_.seconds > 0 && seconds() + kProgressSeconds >= hunt_.seconds) next_report_ = 0;
  report();
  message_.is_shrinking = false;
}

void Hunter::finish() {
  message_.is_last = true;
  send();
}

void Hunter::send() {
  std::vector<StepForm> withheld;
  if (message_.is_last || seconds() >= next_full_report_) {
    next_full_report_ = seconds() + kFullProgressSeconds;
  } else if (message_.found.empty()) {
    withheld.swap(message_.progress.step_forms);
  }
  if (hunt_.role == Hunt::Role::Search && !write_all(kEventDescriptor, message_.encode()))
    _exit(1);  // the driver has gone
  if (!withheld.empty()) withheld.swap(message_.progress.step_forms);
  was_shrinking_ = message_.is_shrinking;
  message_ = {.progress = std::move(message_.progress), .stored = message_.stored};
  next_report_ = seconds() + kProgressSeconds;
}

void reporting_errors(const std::function<void()>& part) {
  try {
    part();
  } catch (const std::runtime_error& error) {
    const Hunt hunt = Hunt::from_environment();
    // An exception from the engine is a bug there, which the crash and its log then show.
    if (hunt.role != Hunt::Role::Search || !hunt.steps) throw;
    write_all(kEventDescriptor, Message{.error = error.what()}.encode());
    _exit(kExitUsage);
  }
}

}  // namespace leakloop::fuzz
