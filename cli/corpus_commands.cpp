// replay, and corpus merge, prune and stats.

#include "cli/output.h"
#include "cli/targets.h"
#include "fuzz/campaign/upkeep.h"
#include "properties/corpus/files.h"
#include "properties/corpus/replay.h"
#include "properties/plumbing/json.h"
#include "properties/plumbing/process.h"
#include "properties/report/escape.h"
#include "properties/report/report.h"
#include "steps/waste.h"

namespace leakloop::cli {
namespace {

/// The one here, or else the one that came with this program.
std::string default_corpus() {
  namespace fs = std::filesystem;
  const fs::path shared = shared_data() / "corpus";
  return fs::is_directory("corpus") || !fs::is_directory(shared) ? "corpus" : fs::canonical(shared);
}

/// Names each damaged file, and makes the command fail in the end.
struct Damage {
  std::vector<std::string> messages;
  Complaint note = [this](const std::string& message) {
    complain("skipped " + messages.emplace_back(message));
  };

  int exit_code() const { return messages.empty() ? 0 : 1; }
};

int report_upkeep(const Options& options, const fuzz::Upkeep& upkeep, const std::string& verb,
                  const Damage& damage) {
  if (options.json) {
    print_to(stdout, "{}\n",
             dump({{"files", upkeep.considered}, {verb, upkeep.changed}, {"damaged", damage.messages}}));
  } else {
    print_to(stdout, "{} {} of {}\n", verb, upkeep.changed, counted(upkeep.considered, "loop"));
  }
  return damage.exit_code();
}

}  // namespace

int replay_files(const Options& options) {
  const Stopwatch stopwatch;
  const Mutes mutes = read_mutes(options);
  const std::vector<std::string> paths =
      options.paths.empty() ? std::vector{default_corpus()} : options.paths;
  const std::vector<std::filesystem::path> files = loop_files(paths);
  if (files.empty()) throw std::runtime_error(paths[0] + ": there are no .py files to replay");

  Targets targets(options, "meta");
  const auto check_script = [&](const std::string& text, const std::filesystem::path& path) {
    if (options.hunts_waste() || records_waste(text))
      return steps::check_waste(targets.for_steps(), text, path);
    return steps::check_script(targets.for_steps(), text, path, mutes);
  };
  const auto add_evidence = [&](const std::string& text, Report& report) {
    steps::add_evidence(targets.for_steps(), text, report);
  };
  Replayer replayer = options.target_file
                          ? Replayer(targets.options(), {options.framework(), options.has_model_loops(),
                                                         check_script, add_evidence})
                          : Replayer(targets.options());
  if (options.hunts_waste()) replayer.hunt_waste();
  TestRun run{"leakloop replay"};
  Json failures = Json::array();
  Json muted = Json::array();
  Json left_out = Json::array();
  replayer.replay_each(
      files, [&](const std::filesystem::path& file, const std::optional<Mismatch>& mismatch) {
        TestCase& result = run.cases.emplace_back(TestCase{file.string()});
        if (!mismatch) return;
        if (mismatch->is_for_other_target) {
          result = {file.string(), TestCase::Outcome::Skipped, mismatch->message};
          left_out.push_back({{"file", file.string()}, {"message", mismatch->message}});
          return;
        }
        Json failure{{"file", file.string()}, {"message", mismatch->message}};
        std::string details;
        if (const std::optional<Report>& bug = mismatch->bug; bug && !bug->signature.empty()) {
          // A muted bug must not hide another in the same loop, so an unmuted one comes last.
          const std::vector<Finding> findings = findings_of(sighting_of(*bug), {}, mutes);
          const Finding& first = findings.front();
          if (!first.former_signature.empty()) complain(broad_mute_warning(first));
          const bool is_muted = findings.back().status == Finding::Status::Muted;
          if (is_muted || !options.fail_on.includes(*bug)) {
            const std::string reason = is_muted ? first.reason : "--fail-on leaves its kind out";
            result = {file.string(), TestCase::Outcome::Skipped, "muted: " + reason};
            muted.push_back({{"file", file.string()}, {"signature", first.signature}, {"reason", reason}});
            return;
          }
          failure["signature"] = findings.back().signature;
          add_evidence_fields(failure, evidence_of(*bug), file.string());
          if (bug->waste) failure["waste"] = to_json(bug->waste);
          if (bug->evidence || bug->waste) {
            details = fmt::format("  {:<9} {}\n", "signature", findings.back().signature);
            for (const auto& [label, text] : bug->waste ? rows_of(*bug->waste) : rows_of(*bug->evidence))
              details += fmt::format("  {:<9} {}\n", label, text);
          }
        }
        result = {file.string(), TestCase::Outcome::Failed, mismatch->message, details};
        failures.push_back(std::move(failure));
        if (!options.json) print_to(stdout, "{}\n{}", printable(mismatch->message), printable(details));
      });
  if (left_out.size() == files.size()) {
    throw std::runtime_error(
        fmt::format("nothing was replayed, because every file needs another --target; {} is {}",
                    files[0].string(), left_out[0]["message"].get<std::string>()));
  }
  const std::string device = replayer.has_target() ? replayer.target().name() : targets.name();
  const std::size_t passed = files.size() - failures.size() - muted.size() - left_out.size();
  run.summary = fmt::format("{}: {} passed, {} failed{}{}", device, passed, failures.size(),
                            muted.empty() ? "" : fmt::format(", {} muted", muted.size()),
                            left_out.empty() ? "" : fmt::format(", {} for other targets", left_out.size()));
  run.seconds = stopwatch.seconds();
  Json json{{"files", files.size()}, {"passed", passed},     {"failures", failures},
            {"muted", muted},        {"left_out", left_out}, {"device", device}};
  if (is_gpu_fake()) json["fake_gpu"] = notes_on_fake_gpu();
  print_to(stdout, "{}\n", options.json ? dump(json) : printable(text_on_fake_gpu()) + run.summary);
  write_ci_reports(options, run);
  return failures.empty() ? 0 : 1;
}

int merge_corpora(const Options& options) {
  Damage damage;
  Targets targets(options, "meta");
  steps::Runner* runner = options.target_file ? &targets.for_steps() : nullptr;
  return report_upkeep(options, fuzz::merge_corpora(options.corpus, options.paths, runner, damage.note),
                       "added", damage);
}

int prune_corpus(const Options& options) {
  Damage damage;
  Targets targets(options, "meta");
  steps::Runner* runner = options.target_file ? &targets.for_steps() : nullptr;
  return report_upkeep(options, fuzz::prune_corpus(options.corpus, runner, damage.note), "removed", damage);
}

int describe_corpus(const Options& options) {
  Damage damage;
  const std::vector<StoredLoop> loops =
      fuzz::read_corpus(options.paths.empty() ? std::vector{default_corpus()} : options.paths, damage.note);
  std::size_t bytes = 0;
  std::int64_t statements = 0;
  std::map<std::string, int> verdicts;
  std::map<std::string, int> signatures;
  for (const StoredLoop& stored : loops) {
    bytes += stored.text.size();
    statements += stored.statements;
    ++verdicts[stored.header ? std::string(name_of(stored.header->verdict)) : "not recorded"];
    if (stored.is_regression()) ++signatures[stored.header->signature];
  }
  const auto regressions = std::ranges::count_if(loops, &StoredLoop::is_regression);
  if (options.json) {
    print_to(stdout, "{}\n",
             dump({{"files", loops.size()},
                   {"bytes", bytes},
                   {"statements", statements},
                   {"regressions", regressions},
                   {"verdicts", verdicts},
                   {"signatures", signatures},
                   {"damaged", damage.messages}}));
    return damage.exit_code();
  }
  print_to(stdout, "{} in {}, with {}; {}, {} damaged\n", counted(std::ssize(loops), "loop"),
           format_bytes(static_cast<double>(bytes)), counted(statements, "statement"),
           counted(regressions, "regression"), damage.messages.size());
  for (const auto& counts : {verdicts, signatures}) {
    if (!counts.empty()) print_to(stdout, "\n");
    for (const auto& [name, count] : counts) print_to(stdout, "{:>6}  {}\n", count, printable(name));
  }
  return damage.exit_code();
}

}  // namespace leakloop::cli
