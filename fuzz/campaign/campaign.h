#pragma once

// The driver of `prop` and `fuzz`. It runs workers, and passes what they send on to the corpus, the
// sanitizers and the findings.

#include <filesystem>
#include <functional>

#include "fuzz/campaign/findings.h"
#include "fuzz/protocol/hunt.h"

namespace leakloop::fuzz {

struct CampaignOptions {
  enum class Generator : std::uint8_t { RapidCheck, LibFuzzer, Sweep };

  /// Which of libFuzzer's inputs run under ASan and UBSan.
  enum class Sanitize : std::uint8_t { None, NewCoverage, All };

  Generator generator = Generator::LibFuzzer;
  Sanitize sanitize = Sanitize::NewCoverage;
  Hunt hunt;             ///< with the seed, the limits, the mutes and the corpus of the campaign as a whole
  int max_findings = 0;  ///< zero for no limit
  int jobs = 1;
  std::filesystem::path out;
  FailOn fail_on;
};

struct CampaignResult {
  Progress progress;
  std::int64_t stored = 0;     ///< loops that were in the corpus at the start
  std::int64_t kept = 0;       ///< loops that added coverage, new or replayed
  std::int64_t sanitized = 0;  ///< loops that ran under the sanitizers
  int killed_workers = 0;      ///< each was replaced
  double seconds = 0;
  std::vector<Finding> findings;             ///< confirmed or not
  std::vector<std::string> filling;          ///< a sentence for each cache that was still filling
  std::set<std::string> remarks, unproved;   ///< a sentence for each note
  std::map<std::string, std::string> muted;  ///< the signatures that were met, and their reasons
  std::set<std::string> of_base;  ///< the signatures that belong to the target that this one extends
  std::string release;            ///< the framework of the closed steps, and its version
  /// Why the campaign has not done its job. With any of these, it must not pass.
  std::vector<std::string> errors;
};

struct CampaignListener {
  /// Returns whether the campaign is to go on.
  std::function<bool(const CampaignResult&)> progress;
  /// Called once the file is safely written.
  std::function<void(const Finding&)> finding;
  /// Hears of damaged files, killed workers and errors as they occur.
  std::function<void(const std::string&)> warning;
};

/// Ends at the first limit, or on SIGINT, SIGTERM or SIGHUP. It throws only if the campaign cannot
/// begin. Whatever goes wrong later is in the result, so that the reports are still written.
CampaignResult run_campaign(const CampaignOptions& options, const CampaignListener& listener);

}  // namespace leakloop::fuzz
