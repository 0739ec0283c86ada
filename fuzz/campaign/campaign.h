#pragma once

// Runs workers, and shrinks and saves what they find, once for each signature.

#include <filesystem>
#include <functional>

#include "fuzz/campaign/repro.h"
#include "fuzz/campaign/working_corpus.h"
#include "properties/corpus/mutes.h"

namespace leakloop::fuzz {

struct CampaignOptions {
  enum class Generator : std::uint8_t { RapidCheck, LibFuzzer };

  Generator generator = Generator::LibFuzzer;
  Hunt hunt;
  std::uint64_t seed = 0;
  // A limit of zero is none.
  std::int64_t runs = 0;
  double seconds = 0;
  int max_findings = 0;
  int jobs = 1;
  std::filesystem::path corpus;  ///< empty to start from nothing
  std::filesystem::path out;
  Mutes mutes;
};

struct Finding {
  std::string signature;
  Repro repro;
  std::filesystem::path file;
  double found_after_seconds = 0;
  std::int64_t found_after_loops = 0;
  double shrink_seconds = 0;
};

struct CampaignResult {
  std::int64_t loops = 0;
  std::int64_t raised = 0;
  double seconds = 0;
  std::vector<Finding> findings;
  std::map<std::string, std::string> muted;  ///< the signatures that were met, and their reasons
};

struct CampaignListener {
  std::function<void(const CampaignResult&)> progress = [](const CampaignResult&) {};
  /// Called once the file is safely written.
  std::function<void(const Finding&)> finding = [](const Finding&) {};
  Complaint damaged = [](const std::string&) {};
};

/// Ends at the first limit, or on SIGINT or SIGTERM. `target` is the hunt's, and serves for shrinking.
CampaignResult run_campaign(const CampaignOptions& options, Target& target,
                            const CampaignListener& listener = {});

}  // namespace leakloop::fuzz
