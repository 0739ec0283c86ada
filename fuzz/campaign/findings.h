#pragma once

#include <functional>
#include <map>
#include <set>

#include "fuzz/protocol/events.h"

namespace leakloop::fuzz {

/// The kinds of finding that make a command fail. They are "fault" and the names of `LeakKind`; none means
/// all.
struct FailOn {
  std::vector<std::string> kinds;

  bool includes(Verdict verdict, LeakKind kind) const;
  /// A report may have further bugs of other kinds, which only their signatures tell.
  bool includes(const Report& report) const;
};

/// Saves each suspect at once, and reports each cause once, whichever workers meet it. Whatever saves a file
/// throws if it cannot, with the finding in the message.
class Findings {
 public:
  struct Options {
    std::filesystem::path out;
    Mutes mutes;
    FailOn fail_on;
    int limit = 0;  ///< zero for none
  };
  using Listener = std::function<void(const Finding&)>;

  /// The listener hears of each cause once, whatever its status, when its file is final.
  Findings(Options options, Listener listener);

  /// Saves a worker's suspect in place of its last one. It may have none.
  void hold(int job, const std::optional<Finding>& suspect);
  /// Makes a finding of that worker's suspect, if it has one, because the worker will never conclude.
  void give_up(int job, const std::string& reason);
  void add(Finding finding);
  /// For a loop that took a worker down. It is not shrunk: running it again would take a process down too.
  void add_crash(const std::string& loop, const std::string& log, Finding finding);

  bool are_enough() const { return options_.limit > 0 && failures_ >= options_.limit; }

 private:
  std::filesystem::path path_for(const Finding& finding) const;
  std::string write(const Finding& finding) const;

  Options options_;
  Listener listener_;
  bool had_folder_;
  std::set<std::string, std::less<>> causes_;
  std::set<std::string> files_;      ///< of the findings
  std::map<int, Finding> suspects_;  ///< by job
  int failures_ = 0;
};

}  // namespace leakloop::fuzz
