#pragma once

// What a worker of a campaign looks for, and how it tells the driver. Workers are processes of their own,
// which get their Hunt in an environment variable and write one line of JSON for each event to a socket.

#include <set>

#include "properties/check/check.h"
#include "properties/generate/generator.h"
#include "properties/plumbing/stopwatch.h"
#include "properties/targets/open_target.h"

namespace leakloop::fuzz {

constexpr const char* kHuntVariable = "LEAKLOOP_HUNT";

struct Hunt {
  TargetOptions target{.engine = {.device = "cpu"}};
  bool growth = false;  ///< for loops that grow by their own fault, instead of leaks and faults
  std::string pinned;   ///< if set, the one signature that counts
  bool supervised = false;
  bool full_budget = false;  ///< for a user's loop, which may be larger than a generated one

  std::unique_ptr<Target> open() const { return open_target(target); }
  loop::Budget budget() const { return full_budget ? loop::Budget{} : loop::Budget::for_campaigns(); }
  std::string encode() const;
  /// The defaults if the variable is not set.
  static Hunt from_environment();
};

struct Event {
  std::int64_t loops = 0;
  std::int64_t raised = 0;  ///< of those loops
  double seconds = 0;
  std::string signature;  ///< empty for mere progress
  std::string loop;

  std::string encode() const;
  static Event decode(std::string_view line);
};

class Hunter {
 public:
  explicit Hunter(Hunt hunt);
  Hunter(const Hunter&) = delete;
  Hunter& operator=(const Hunter&) = delete;
  ~Hunter() { report(true); }

  /// Checks a loop, and counts it. The prediction is from within a campaign's budget.
  Report examine(const loop::Program& program, model::Prediction prediction);
  /// The same without counting, for a smaller form of a loop that had this signature.
  Report re_examine(const loop::Program& program, const std::string& signature);
  /// Whether this is a finding that has not been announced yet.
  bool is_new_finding(const Report& report) const;
  void announce(const std::string& signature, const std::string& loop);
  /// Sends what was announced, and now and then the progress. This depends on the clock, so it must run where
  /// libFuzzer measures no coverage, or a seed would not decide the campaign.
  void report(bool now = false);

  const Hunt& hunt() const { return hunt_; }
  double seconds() const { return stopwatch_.seconds(); }

 private:
  Report examine_and_confirm(const loop::Program& program, model::Prediction prediction);
  bool samples_failures(const Report& report);

  Stopwatch stopwatch_;  ///< first, so that opening the target counts
  Hunt hunt_;
  std::unique_ptr<Target> target_;
  std::set<std::string, std::less<>> announced_;  ///< causes
  std::vector<Event> unsent_;
  std::int64_t loops_ = 0;
  std::int64_t raised_ = 0;
  std::int64_t credit_ = 0;          ///< work that failing allocations may spend
  std::array<int, 32> failed_in_{};  ///< how many loops had allocations failed, for each situation
  double last_sent_ = 0;
};

/// The body of a worker of `leakloop prop`. A limit that is not positive is none.
void hunt_with_rapidcheck(Hunter& hunter, std::uint64_t seed, std::int64_t runs, double seconds);

}  // namespace leakloop::fuzz
