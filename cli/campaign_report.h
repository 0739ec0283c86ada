#pragma once

// The result of `prop` or `fuzz`, for people and for programs.

#include "fuzz/campaign/campaign.h"
#include "properties/report/test_run.h"

namespace leakloop::cli {

/// One line, which also serves while the campaign runs.
std::string summary(const fuzz::CampaignResult& result);
/// With `stats`, these two have the counts of each form and mutator.
std::string to_text(const fuzz::CampaignOptions& campaign, const fuzz::CampaignResult& result, bool stats);
std::string to_json(const fuzz::CampaignOptions& campaign, const fuzz::CampaignResult& result, bool stats);
TestRun as_test_run(const fuzz::CampaignOptions& campaign, const fuzz::CampaignResult& result);
/// Such as "leak", or "unconfirmed leak (the campaign was interrupted)".
std::string headline_of(const Finding& finding);

}  // namespace leakloop::cli
