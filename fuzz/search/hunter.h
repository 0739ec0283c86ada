#pragma once

// The part of a worker that all searches and both languages share: it keeps to the limits, and tells the
// driver.

#include <set>

#include "fuzz/protocol/events.h"
#include "fuzz/protocol/hunt.h"
#include "properties/plumbing/stopwatch.h"

namespace leakloop::fuzz {

class Hunter {
 public:
  explicit Hunter(Hunt hunt);

  /// Has the driver save this at once. It stands as a finding if this process never concludes.
  void suspect(Finding finding);
  /// Tells the driver what has become of the suspect.
  void conclude(std::vector<Finding> findings);
  /// Whether a finding of this worker has had this signature.
  bool has_found(const std::string& signature) const { return found_.contains(signature); }
  void count_unmeasured(const std::string& why);

  /// Whether the next input is to be a closed step, rather than a loop of the loop language.
  bool is_turn_of_steps() const;
  /// Whether it has checked as many loops, or run for as long, as the hunt asks.
  bool is_done() const;
  /// Sends its counts now and then. This depends on the clock, so it must run where libFuzzer measures no
  /// coverage, or a seed would not decide the campaign.
  void report();
  /// Sends the last message.
  void finish();

  const Hunt& hunt() const { return hunt_; }
  /// The framework's process for closed steps and for evidence. The first call starts it.
  steps::Runner& runner();
  double seconds() const { return stopwatch_.seconds(); }
  /// What will be sent next.
  Message& message() { return message_; }

 private:
  void send();

  Stopwatch stopwatch_;  ///< first, so that opening the target counts
  Hunt hunt_;
  std::unique_ptr<steps::Runner> runner_;
  std::set<std::string> found_;
  Message message_;
  double next_report_ = 0;
  double next_full_report_ = 0;
};

/// Runs a part of a worker. If that throws, as for a target that cannot run, the driver is told why and the
/// process ends.
void reporting_errors(const std::function<void()>& part);

}  // namespace leakloop::fuzz
