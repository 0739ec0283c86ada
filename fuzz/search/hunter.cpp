#include "fuzz/search/hunter.h"

#include <unistd.h>

#include "properties/plumbing/process.h"

namespace leakloop::fuzz {
namespace {

constexpr double kProgressSeconds = 0.25;
constexpr double kFullProgressSeconds = 2;
/// Where a target takes both kinds of input, one in this many is a loop. The model knows few features, so
/// closed steps find far more.
constexpr int kLoopShare = 5;

}  // namespace

Hunter::Hunter(Hunt hunt) : hunt_(std::move(hunt)) {
  if (hunt_.steps) runner();  // now, so that it starts beside the Python that runs loops
}

steps::Runner& Hunter::runner() {
  if (!runner_) {
    runner_ = std::make_unique<steps::Runner>(hunt_.steps.value_or(
        steps::RunnerOptions{"torch", hunt_.target.python.value_or(""), hunt_.target.engine.device}));
    if (hunt_.seconds > 0) runner_->set_deadline(hunt_.seconds - seconds());
    runner_->before_request = [this] { report(); };
  }
  return *runner_;
}

void Hunter::suspect(Finding finding) {
  finding.found_after_seconds = message_.suspect ? message_.suspect->found_after_seconds : seconds();
  finding.found_after_loops = message_.progress.loops;
  message_.suspect = std::move(finding);
  send();
}

void Hunter::conclude(std::vector<Finding> findings) {
  const double first_seen = message_.suspect ? message_.suspect->found_after_seconds : seconds();
  for (Finding& finding : findings) {
    finding.found_after_seconds = first_seen;
    finding.found_after_loops = message_.progress.loops;
    finding.shrink_seconds = seconds() - first_seen;
    found_.insert(finding.signature);
  }
  message_.found = std::move(findings);
  message_.suspect.reset();
  send();
}

void Hunter::count_unmeasured(const std::string& why) {
  if (message_.progress.unmeasured++ == 0) message_.progress.measuring_failure = why;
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
  if (seconds() >= next_report_) send();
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
  message_ = {.progress = std::move(message_.progress),
              .suspect = std::move(message_.suspect),
              .stored = message_.stored};
  next_report_ = seconds() + kProgressSeconds;
}

void reporting_errors(const std::function<void()>& part) {
  try {
    part();
  } catch (const std::runtime_error& error) {
    const Hunt hunt = Hunt::from_environment();
    // An exception from the engine is a bug there, which the crash and its log then show.
    if (hunt.role != Hunt::Role::Search || !hunt.target.python) throw;
    write_all(kEventDescriptor, Message{.error = error.what()}.encode());
    _exit(kExitUsage);
  }
}

}  // namespace leakloop::fuzz
