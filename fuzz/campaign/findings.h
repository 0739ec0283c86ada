#pragma once

#include <deque>
#include <future>
#include <set>

#include "fuzz/campaign/repro.h"
#include "fuzz/protocol/events.h"
#include "properties/corpus/mutes.h"

namespace leakloop::fuzz {

struct Finding {
  std::string signature;
  Repro repro;
  std::filesystem::path file;
  double found_after_seconds = 0;
  std::int64_t found_after_loops = 0;
  double shrink_seconds = 0;
};

/// Saves each new cause at once, and then shrinks it on a thread of its own, so that the search goes on
/// meanwhile. Whatever saves a file throws if it cannot, with the finding in the message.
class Findings {
 public:
  struct Options {
    Hunt hunt;
    std::filesystem::path out;
    Mutes mutes;
    int limit = 0;  ///< zero for none
    Effort minimiser;
  };
  using Listener = std::function<void(const Finding&)>;

  /// `target` is the hunt's, and serves for shrinking loops. The listener is called once a finding's file is
  /// final.
  Findings(Options options, Target* target, Listener listener);

  void add(const FoundLoop& found);
  /// For a loop that took a worker down. It is not shrunk: running it here would take this process down too.
  void add_crash(FoundLoop found, const std::string& log);
  /// Announces the finding that has been shrunk, if there is one, and begins with the next.
  void advance();
  /// Waits until every finding is shrunk. In a hurry, it leaves libFuzzer's minimiser out.
  void finish(bool in_a_hurry);

  bool is_shrinking() const { return !unshrunk_.empty(); }
  bool are_enough() const { return options_.limit > 0 && admitted_ >= options_.limit; }
  /// The muted signatures that were met, and their reasons.
  const std::map<std::string, std::string>& muted() const { return muted_; }
  /// The signatures that belong to the target that this one extends.
  const std::set<std::string>& of_base() const { return of_base_; }

 private:
  bool admit(const std::string& signature);
  Hunt hunt_for(const std::string& signature) const;
  std::filesystem::path write(const std::string& signature, const std::string& text) const;
  Finding shrink(Finding finding, const std::string& loop, Effort minimiser) const;

  Options options_;
  Target* target_;
  Listener listener_;
  std::set<std::string, std::less<>> causes_;
  std::map<std::string, std::string> muted_;
  std::set<std::string> of_base_;
  int admitted_ = 0;
  std::deque<std::pair<Finding, std::string>> unshrunk_;  ///< each with its loop; the first is being shrunk
  std::future<Finding> shrinking_;
};

}  // namespace leakloop::fuzz
