#pragma once

// The part of a worker that both searches share: it checks loops, keeps to the limits, and tells the driver.

#include <set>

#include "fuzz/protocol/events.h"
#include "fuzz/protocol/hunt.h"
#include "properties/check/check.h"
#include "properties/generate/generator.h"
#include "properties/plumbing/stopwatch.h"

namespace leakloop::fuzz {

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
  void announce(const std::string& signature, const std::string& loop);
  void count_forms(const generate::FormUses& uses, bool was_kept = false);

  /// Whether it has checked as many loops, or run for as long, as the hunt asks.
  bool is_done() const;
  /// Sends findings at once, and the rest of the message now and then. This depends on the clock, so it must
  /// run where libFuzzer measures no coverage, or a seed would not decide the campaign.
  void report();
  /// Sends the last message.
  void finish();

  const Hunt& hunt() const { return hunt_; }
  double seconds() const { return stopwatch_.seconds(); }
  /// What will be sent next.
  Message& message() { return message_; }

 private:
  Report examine_and_confirm(const loop::Program& program, model::Prediction prediction);
  bool samples_failures(const Report& report);
  void send();

  Stopwatch stopwatch_;  ///< first, so that opening the target counts
  Hunt hunt_;
  std::unique_ptr<Target> target_;
  /// Runs each loop for its ownership features, where the target's own heap cannot be seen.
  std::unique_ptr<Target> stand_in_;
  std::set<std::string, std::less<>> announced_;  ///< causes
  Message message_;
  std::int64_t credit_ = 0;          ///< work that failing allocations may spend
  std::array<int, 32> failed_in_{};  ///< how many loops had allocations failed, for each situation
  double next_report_ = 0;
};

/// The body of a worker of `leakloop prop`.
void hunt_with_rapidcheck(Hunter& hunter);

}  // namespace leakloop::fuzz
