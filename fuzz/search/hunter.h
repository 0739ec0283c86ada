#pragma once

// The part of a worker that both searches share: it checks loops, keeps to the limits, and tells the driver.

#include <set>

#include "fuzz/protocol/events.h"
#include "fuzz/protocol/hunt.h"
#include "properties/check/check.h"
#include "properties/generate/generator.h"
#include "properties/plumbing/stopwatch.h"
#include "steps/triage.h"

namespace leakloop::fuzz {

/// Without feedback, one input in this many joins the corpus, which is about as many as do with it.
constexpr int kBlindKeepShare = 12;

class Hunter {
 public:
  explicit Hunter(Hunt hunt);

  /// Checks a loop and counts it. If `features` is set, the target's ownership features go there.
  Report examine(const loop::Program& program, model::Prediction prediction,
                 std::vector<OwnershipFeature>* features = nullptr);
  /// The same without counting, for a smaller form of a loop that had this signature.
  Report re_examine(const loop::Program& program, const std::string& signature);
  /// Whether this is a finding that has not been announced yet.
  bool is_new_finding(const Report& report) const;
  /// Announces each of the loop's causes that is new.
  void announce(const Report& report, const std::string& loop);
  void announce(const steps::Finding& finding);
  void count_unmeasured(const std::string& why);
  void count_forms(const generate::FormUses& uses, bool was_kept = false);

  /// Whether the next input is to be a closed step, rather than a loop of the loop language.
  bool is_turn_of_steps() const;
  /// Whether it has checked as many loops, or run for as long, as the hunt asks.
  bool is_done() const;
  /// Sends findings at once, and the rest of the message now and then. This depends on the clock, so it must
  /// run where libFuzzer measures no coverage, or a seed would not decide the campaign.
  void report();
  /// The same in the middle of a finding, for which the driver then waits even if the time is up.
  void report_shrinking();
  /// Sends the last message.
  void finish();

  const Hunt& hunt() const { return hunt_; }
  steps::Runner& runner() { return *runner_; }
  double seconds() const { return stopwatch_.seconds(); }
  /// What will be sent next.
  Message& message() { return message_; }

 private:
  Report examine_and_confirm(const loop::Program& program, model::Prediction prediction);
  bool samples_failures(const Report& report);
  void send();

  Stopwatch stopwatch_;  ///< first, so that opening the target counts
  Hunt hunt_;
  std::unique_ptr<steps::Runner> runner_;  ///< before the target, so that the two Pythons start side by side
  std::unique_ptr<Target> target_;
  /// Runs each loop for its ownership features, where the target's own heap cannot be seen.
  std::unique_ptr<Target> stand_in_;
  std::set<std::string, std::less<>> announced_;  ///< causes
  Message message_;
  std::int64_t credit_ = 0;          ///< work that failing allocations may spend
  std::array<int, 32> failed_in_{};  ///< how many loops had allocations failed, for each situation
  double next_report_ = 0;
  double next_full_report_ = 0;
  bool was_shrinking_ = false;  ///< as the driver last heard
};

/// Runs a part of a worker. If that throws, as for a target that cannot run, the driver is told why and the
/// process ends.
void reporting_errors(const std::function<void()>& part);

}  // namespace leakloop::fuzz
