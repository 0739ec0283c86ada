// prop, fuzz, and the demonstration.

#include <unistd.h>

#include <random>

#include "cli/campaign_report.h"
#include "cli/output.h"
#include "engine/core/defects.h"
#include "fuzz/campaign/programs.h"
#include "properties/plumbing/process.h"
#include "properties/report/escape.h"

namespace leakloop::cli {
namespace {

using fuzz::CampaignOptions;
using fuzz::CampaignResult;
using Goal = fuzz::Hunt::Goal;
using Generator = CampaignOptions::Generator;

constexpr std::int64_t kDefaultPropertyRuns = 20'000;

/// Rewritten in place on a terminal; elsewhere, a new line now and then.
class StatusLine {
 public:
  /// `starting` is what the workers do before their first loop.
  explicit StatusLine(std::string starting) : starting_(std::move(starting)) {}

  void show(const CampaignResult& result) {
    const std::string line = result.progress.loops > 0
                                 ? summary(result)
                                 : fmt::format("{}, {:.0f} s so far", starting_, result.seconds);
    if (is_terminal_) {
      print_to(stderr, "\r\x1b[K{}", line);
    } else if (result.seconds >= next_) {
      print_to(stderr, "{}\n", line);
      next_ = result.seconds + std::clamp(result.seconds / 4, 5.0, 300.0);
    }
  }
  void clear() const {
    if (is_terminal_) print_to(stderr, "\r\x1b[K");
  }

 private:
  std::string starting_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  double next_ = 5;
};

CampaignOptions campaign_for(const Options& options, Generator generator) {
  using enum CampaignOptions::Sanitize;
  // A Python target is sanitized in its own process, if at all.
  const bool can_sanitize = options.profile().has_engine_devices;
  const bool hunts_growth = options.hunt == "growth";
  const bool hunts_waste = options.hunts_waste();
  if (hunts_waste && options.target_file && options.only == "loops")
    throw std::invalid_argument(
        "on a Python target, --hunt waste looks at closed steps, so not --only loops");
  const bool has_loops =
      options.has_model_loops() && options.only != "steps" && !(hunts_waste && options.target_file);
  const bool has_steps = options.target_file && options.only != "loops" && !hunts_growth;
  if (!has_loops && !has_steps) {
    throw std::invalid_argument(
        options.only == "steps" && !hunts_growth
            ? "closed steps need a Python target, such as --target torch"
            : "--hunt growth and --only loops need loops that the model judges, on the engine or torch");
  }
  return {.generator = generator,
          .sanitize = can_sanitize ? (options.sanitize ? All : NewCoverage) : None,
          .hunt = {.target = options.under_test("cpu"),
                   .goal = hunts_waste ? Goal::Waste : (hunts_growth ? Goal::Growth : Goal::Leaks),
                   .seed = options.seed.value_or(std::random_device()()),
                   .runs = options.runs,
                   .seconds = options.seconds,
                   .corpus = options.corpus,
                   .feedback = !options.no_feedback,
                   .has_loops = has_loops,
                   .steps = has_steps ? options.step_options() : std::nullopt,
                   .mutes = read_mutes(options)},
          .max_findings = options.max_findings,
          .jobs = options.jobs,
          .out = options.out.empty() ? "findings" : options.out,
          .fail_on = options.fail_on};
}

/// Returns the exit code.
int run(const Options& options, const CampaignOptions& campaign, bool name_files = true) {
  const bool has_limit = options.runs > 0 || options.seconds > 0 || campaign.generator == Generator::Sweep;
  // Only the workers start a framework, because that takes seconds.
  const std::unique_ptr<Target> target = options.target_file ? nullptr : campaign.hunt.open();
  // A mistake in the file is told before anything starts.
  if (campaign.hunt.steps) steps::read_target_file(*campaign.hunt.steps);
  print_to(stderr, "{} on {}{}, seed {}{}\n",
           std::array{"RapidCheck", "libFuzzer", "A sweep"}[static_cast<std::size_t>(campaign.generator)],
           target ? target->name() : printable(options.target_file->name),
           target && options.device == "auto" ? " (chosen by auto)" : "", campaign.hunt.seed,
           has_limit ? "" : "; Ctrl-C stops it");
  StatusLine status(target ? "starting"
                           : "starting Python and importing " + printable(options.target_file->title));
  const auto announce = [&](const Finding& finding) {
    status.clear();
    print_to(options.json ? stderr : stdout, "\n{} after {:.1f} s, {} {}{}\n\n{}\n",
             printable(headline_of(finding)), finding.found_after_seconds,
             finding.shrink_seconds > 0 ? "shrunk to" : "in", counted(finding.statements, "statement"),
             name_files ? ": " + printable(finding.file) : ":", finding.repro);
  };
  const auto warn = [&](const std::string& warning) {
    status.clear();
    complain(warning);
  };
  // Once nobody reads the output, a campaign without a limit would have nobody to stop it either.
  const auto show = [&](const CampaignResult& so_far) {
    status.show(so_far);
    return has_limit || !output_error();
  };
  const CampaignResult result = fuzz::run_campaign(campaign, {show, announce, warn});
  status.clear();
  if (options.sanitize && options.target_file && result.sanitized == 0 && result.progress.loops > 0)
    complain(
        "warning: --sanitize does nothing here, because the target loads no library that was built with "
        "ASan");
  write_to(stdout, (options.json ? to_json : to_text)(campaign, result, options.stats));
  write_ci_reports(options, as_test_run(campaign, result));
  if (!result.errors.empty()) return kExitUsage;
  const auto fails = [&](const Finding& finding) {
    return options.fail_on.includes(finding.verdict, finding.kind);
  };
  return std::ranges::any_of(result.findings, fails) ? 1 : 0;
}

}  // namespace

int run_properties(const Options& options) {
  Options bounded = options;
  if (options.runs == 0 && options.seconds == 0) bounded.runs = kDefaultPropertyRuns;
  return run(bounded, campaign_for(bounded, Generator::RapidCheck));
}

int run_fuzzer(const Options& options) { return run(options, campaign_for(options, Generator::LibFuzzer)); }

int run_sweep(const Options& options) {
  if (options.hunt == "growth") throw std::invalid_argument("a sweep hunts leaks or waste, and not growth");
  Options steps_only = options;
  steps_only.only = "steps";
  steps_only.seed = 0;
  CampaignOptions campaign = campaign_for(steps_only, Generator::Sweep);
  campaign.hunt.steps->sweeps = true;
  return run(steps_only, campaign);
}

int demonstrate() {
  const auto step = [](const std::string& text) { print_to(stdout, "{}\n", text); };
  step("1. Checking random loops on the healthy engine.");
  if (const int code = run_properties({.runs = 5000}); code != 0) return code;

  const engine::DefectInfo& defect = engine::defect_catalogue().front();
  step(fmt::format("\n2. Planting the defect {} ({}), and hunting it.", defect.name, defect.description));
  const TemporaryFolder folder;
  const Options hunt{.defects = {std::string(defect.name)},
                     .out = folder.path(),
                     .seed = 1,
                     .seconds = 60,
                     .max_findings = 1};
  CampaignOptions campaign = campaign_for(
      hunt, has_sibling_program(fuzz::kFastFuzzer) ? Generator::LibFuzzer : Generator::RapidCheck);
  campaign.sanitize = CampaignOptions::Sanitize::None;  // so that the first run need not wait for that build
  if (const int code = run(hunt, campaign, false); code != 1) return std::max(code, 1);
  step(
      "\nNext: `leakloop check FILE` explains a loop of your own, and `leakloop --help` lists the commands.");
  return 0;
}

}  // namespace leakloop::cli
