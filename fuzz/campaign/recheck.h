#pragma once

#include <deque>

#include "fuzz/campaign/programs.h"
#include "fuzz/protocol/events.h"
#include "properties/plumbing/stopwatch.h"

namespace leakloop::fuzz {

/// Runs the loops that add coverage once more, under ASan and UBSan. The fast fuzzer would seldom notice a
/// memory error. Loops that ran new code go first, and the newest of the others next.
class Recheck {
 public:
  struct Crash {
    std::string loop;  ///< empty if no loop was running
    std::string log;
  };

  explicit Recheck(const Hunt& hunt);

  void add(const KeptLoop& kept);
  /// Sends the next loop, unless one is running or the sanitizers have taken `allowed_seconds` in all.
  void advance(double allowed_seconds);
  bool is_busy() const { return running_.has_value(); }
  /// For how long the running loop has run, or zero if there is none.
  double busy_seconds() const { return is_busy() ? running_for_.seconds() : 0; }
  /// The socket that becomes readable once the running loop is done.
  int events() const { return process_->events(); }
  /// Reads from that socket.
  std::optional<Crash> receive();
  /// Ends the process, in which LeakSanitizer then looks for host memory that the loops have lost.
  std::optional<Crash> finish();
  /// Runs one loop now, in a process of its own, and gives the sanitizers' report if they object to it.
  static std::optional<Crash> run_alone(const Hunt& hunt, const std::string& loop);

  std::int64_t loops_checked() const { return checked_; }

 private:
  void send(std::string loop);

  TemporaryFolder folder_;
  Process::Command command_;
  std::optional<Process> process_;
  std::deque<std::string> with_new_edges_;
  std::vector<std::string> others_;
  std::optional<std::string> running_;
  Stopwatch running_for_;
  double seconds_taken_ = 0;
  std::int64_t checked_ = 0;
};

}  // namespace leakloop::fuzz
