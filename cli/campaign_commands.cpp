// prop, fuzz, and the demonstration.

#include <unistd.h>

#include <random>

#include "cli/output.h"
#include "engine/core/defects.h"
#include "engine/devices/device.h"
#include "properties/plumbing/json.h"
#include "properties/plumbing/process.h"
#include "properties/report/escape.h"

namespace leakloop::cli {
namespace {

using fuzz::CampaignOptions;
using fuzz::CampaignResult;
using Generator = CampaignOptions::Generator;

constexpr std::int64_t kDefaultPropertyRuns = 20'000;

std::string summary(const CampaignResult& result) {
  const auto loops = static_cast<double>(result.loops);
  return fmt::format("{} in {:.1f} s ({:.0f} a second, {:.1f}% raise), {}{}", counted(result.loops, "loop"),
                     result.seconds, loops / std::max(result.seconds, 1e-3),
                     100 * static_cast<double>(result.raised) / std::max(loops, 1.0),
                     counted(std::ssize(result.findings), "finding"),
                     result.muted.empty() ? "" : fmt::format(", {} muted", result.muted.size()));
}

/// Rewritten in place on a terminal; elsewhere, a new line now and then.
class StatusLine {
 public:
  void show(const CampaignResult& result) {
    if (is_terminal_) {
      print_to(stderr, "\r\x1b[K{}", summary(result));
    } else if (result.seconds >= next_) {
      print_to(stderr, "{}\n", summary(result));
      next_ = result.seconds + std::clamp(result.seconds / 4, 5.0, 300.0);
    }
  }
  void clear() const {
    if (is_terminal_) print_to(stderr, "\r\x1b[K");
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  double next_ = 5;
};

void print_json(const CampaignOptions& campaign, const CampaignResult& result) {
  Json findings = Json::array();
  for (const fuzz::Finding& finding : result.findings) {
    findings.push_back({{"signature", finding.signature},
                        {"verdict", name_of(finding.repro.verdict)},
                        {"file", finding.file.string()},
                        {"statements", finding.repro.statements},
                        {"found_after_seconds", finding.found_after_seconds},
                        {"found_after_loops", finding.found_after_loops},
                        {"shrink_seconds", finding.shrink_seconds}});
  }
  Json muted = Json::array();
  for (const auto& [signature, reason] : result.muted)
    muted.push_back({{"signature", signature}, {"reason", reason}});
  print_to(stdout, "{}\n",
           dump({{"loops", result.loops},
                 {"raised", result.raised},
                 {"seconds", result.seconds},
                 {"seed", campaign.seed},
                 {"device", campaign.hunt.target.engine.device},
                 {"findings", findings},
                 {"muted", muted}}));
}

TestRun as_test_run(const CampaignOptions& campaign, const CampaignResult& result) {
  using enum TestCase::Outcome;
  TestRun run{campaign.generator == Generator::LibFuzzer ? "leakloop fuzz" : "leakloop prop",
              fmt::format("{}; seed {}", summary(result), campaign.seed), result.seconds};
  for (const fuzz::Finding& finding : result.findings) {
    run.cases.push_back(
        {finding.signature, Failed,
         fmt::format("{}, saved as {}", name_of(finding.repro.verdict), finding.file.string()),
         finding.repro.text});
  }
  for (const auto& [signature, reason] : result.muted)
    run.cases.push_back({signature, Skipped, "muted: " + reason});
  if (result.findings.empty()) run.cases.push_back({"no findings"});
  return run;
}

CampaignResult run(const Options& options, Generator generator, const std::string& automatic_device,
                   bool name_files = true) {
  const CampaignOptions campaign{
      .generator = generator,
      .hunt = {.target = options.under_test(automatic_device), .growth = options.hunt == "growth"},
      .seed = options.seed.value_or(std::random_device()()),
      .runs = options.runs,
      .seconds = options.seconds,
      .max_findings = options.max_findings,
      .jobs = options.jobs,
      .corpus = options.corpus,
      .out = options.out.empty() ? "findings" : options.out,
      .mutes = read_mutes(options)};
  const std::unique_ptr<Target> target = campaign.hunt.open();
  print_to(stderr, "{} on {}{}, seed {}{}\n", generator == Generator::LibFuzzer ? "libFuzzer" : "RapidCheck",
           target->name(), options.device == "auto" ? " (chosen by auto)" : "", campaign.seed,
           options.runs == 0 && options.seconds == 0 ? "; Ctrl-C stops it" : "");
  StatusLine status;
  const auto announce = [&](const fuzz::Finding& finding) {
    status.clear();
    print_to(options.json ? stderr : stdout, "\n{} after {:.1f} s, shrunk to {}{}\n\n{}\n",
             name_of(finding.repro.verdict), finding.found_after_seconds,
             counted(finding.repro.statements, "statement"),
             name_files ? ": " + printable(finding.file.string()) : ":", finding.repro.text);
  };
  const auto skip = [&](const std::string& problem) {
    status.clear();
    complain("skipped " + problem);
  };
  CampaignResult result = fuzz::run_campaign(
      campaign, *target, {[&](const CampaignResult& so_far) { status.show(so_far); }, announce, skip});
  status.clear();
  if (options.json) {
    print_json(campaign, result);
  } else {
    for (const auto& [signature, reason] : result.muted)
      print_to(stdout, "{}\n", printable(fmt::format("muted {} ({})", signature, reason)));
    print_to(stdout, "{}\n", summary(result));
  }
  write_ci_reports(options, as_test_run(campaign, result));
  return result;
}

std::string best_device() {
  try {
    engine::cuda_device();
    return "cuda";
  } catch (const engine::DeviceError& error) {
    print_to(stderr, "{}\n", error.what());
    return "cpu";
  }
}

}  // namespace

int run_properties(const Options& options) {
  Options bounded = options;
  if (options.runs == 0 && options.seconds == 0) bounded.runs = kDefaultPropertyRuns;
  return run(bounded, Generator::RapidCheck,
             options.device == "auto" && options.profile().has_engine_devices ? best_device() : "")
                 .findings.empty()
             ? 0
             : 1;
}

int run_fuzzer(const Options& options) {
  return run(options, Generator::LibFuzzer, "cpu").findings.empty() ? 0 : 1;
}

int demonstrate() {
  const auto step = [](const std::string& text) { print_to(stdout, "{}\n", text); };
  step("1. Checking random loops on the healthy engine.");
  if (!run({.runs = 5000}, Generator::RapidCheck, best_device()).findings.empty()) return 1;

  const engine::DefectInfo& defect = engine::defect_catalogue().front();
  step(fmt::format("\n2. Planting the defect {} ({}), and hunting it.", defect.name, defect.description));
  const TemporaryFolder folder;
  const Options hunt{.defects = {std::string(defect.name)},
                     .out = folder.path(),
                     .seed = 1,
                     .seconds = 60,
                     .max_findings = 1};
  const Generator generator =
      has_sibling_program("leakloop-fuzzer") ? Generator::LibFuzzer : Generator::RapidCheck;
  if (run(hunt, generator, "cpu", false).findings.empty()) return 1;
  step(
      "\nNext: `leakloop check FILE` explains a loop of your own, and `leakloop --help` lists the commands.");
  return 0;
}

}  // namespace leakloop::cli
