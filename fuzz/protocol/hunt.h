#pragma once

// What a worker of a campaign is to do. Workers are processes of their own, and get this in an environment
// variable.

#include "properties/targets/open_target.h"
#include "steps/runner.h"

namespace leakloop::fuzz {

constexpr const char* kHuntVariable = "LEAKLOOP_HUNT";

struct Hunt {
  enum class Role : std::uint8_t {
    Bare,      ///< Nobody listens, so it aborts on a finding, as libFuzzer's minimiser and ClusterFuzzLite
               ///< expect.
    Search,    ///< It sends events to the driver, and goes on after a finding.
    Recheck,   ///< It checks the loops that the driver sends, and answers each with an empty line.
    Coverage,  ///< It only runs loops, for libFuzzer's merge.
  };

  enum class Goal : std::uint8_t {
    Leaks,   ///< and faults
    Growth,  ///< loops that grow by their own fault
    Waste,
  };

  TargetOptions target{.engine = {.device = "cpu"}};
  Role role = Role::Bare;
  Goal goal = Goal::Leaks;
  std::string pinned;        ///< if set, the one signature that counts
  bool full_budget = false;  ///< for a user's loop, which may be larger than a generated one

  // The rest is for a search. A limit of zero is none.
  std::uint64_t seed = 0;
  std::int64_t runs = 0;
  double seconds = 0;
  std::string corpus;    ///< a folder of loops to replay
  bool feedback = true;  ///< without it, loops join the corpus by chance, which shows what guidance is worth

  bool has_loops = true;                      ///< whether it checks loops of the loop language on `target`
  std::optional<steps::RunnerOptions> steps;  ///< set if it checks closed steps
  Mutes mutes;
  int job = 0, jobs = 1;  ///< its share of a sweep

  std::unique_ptr<Target> open() const { return open_target(target); }
  loop::Budget budget() const { return full_budget ? loop::Budget{} : loop::Budget::for_campaigns(); }
  std::string encode() const;
  /// The defaults if the variable is not set.
  static Hunt from_environment();
};

}  // namespace leakloop::fuzz
