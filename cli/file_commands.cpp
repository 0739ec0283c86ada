// check, shrink and defects.

#include <regex>

#include "cli/output.h"
#include "cli/targets.h"
#include "engine/core/defects.h"
#include "fuzz/campaign/issue.h"
#include "fuzz/campaign/repro.h"
#include "properties/corpus/files.h"
#include "properties/loop/parser.h"
#include "properties/plumbing/json.h"
#include "properties/plumbing/process.h"
#include "properties/report/escape.h"
#include "properties/report/wording.h"
#include "steps/waste.h"

namespace leakloop::cli {
namespace {

/// The minimiser starts a process for every step, which is too slow for more operations than this.
constexpr std::int64_t kMaxOperationsToMinimise = 5000;

/// A saved finding of waste is checked for that, as if it were hunted.
Options hunting_for(Options options, const std::string& text) {
  if (records_waste(text)) options.hunt = kWasteCheck;
  return options;
}

CheckOptions checking_for(const Options& options) {
  if (options.hunts_waste()) return {.invariants = Invariants::only(Invariant::Waste)};
  return {.invariants = options.thorough ? Invariants::all() : Invariants::standard()};
}

CheckedFile check_file(const std::string& path, Targets& targets, const Options& options) {
  CheckedFile file{.name = path, .source = read_source(path)};
  CheckOptions checking = checking_for(hunting_for(options, file.source));
  if (!options.target_file && options.rules != "engine") checking.rules = Rules::PyTorch;
  forget_notes_on_fake_gpu();
  Targets::Judged judged = targets.check(file.source, path, checking);
  file.report = std::move(judged.report);
  file.fake_gpu = notes_on_fake_gpu(path);
  if (file.report.verdict == Verdict::Steady && !file.fake_gpu.is_null() &&
      !file.fake_gpu["refusals"].empty()) {
    file.report.verdict = Verdict::Undecided;
    file.report.message =
        "the fake GPU cannot answer " + file.fake_gpu["refusals"][0]["call"].get<std::string>();
  }
  file.device = targets.name();
  file.target = judged.program ? &targets.for_loops().profile() : &kClosedStepProfile;
  if (!judged.program || (!file.target->follows_model() && file.report.verdict != file.report.expected))
    return file;
  const loop::Program& program = *judged.program;
  // Every device gives the same figures, and meta gives them soonest.
  const std::unique_ptr<Target> meta = engine_target({"meta", options.defects});
  if (options.rules != "engine") checking.rules = Rules::PyTorch;
  file.fix = find_fix(program, file.report, *meta, checking);
  if (options.memory > 0) file.exhaustion = find_exhaustion(program, file.report, *meta, options.memory);
  return file;
}

/// The command that diagnoses the file by running it, for pasting into a shell.
std::string watch_command(const std::string& path) {
  if (path == "-") return "leakloop watch SCRIPT";
  std::string word = path.starts_with('-') ? "./" + path : path;
  if (std::regex_search(word, std::regex(R"([^\w./+@:,=-])")))
    word = "'" + std::regex_replace(word, std::regex("'"), R"('\'')") + "'";
  return "leakloop watch " + word;
}

void write_snapshot(const CheckedFile& file, const Options& options) {
  const Trace& checked = file.report.trace;
  const Plan plan{
      .iterations = checked.stopped_in + 1, .record_memory = true, .rules = file.report.prediction.rules};
  const Trace trace =
      engine_target({"meta", options.defects})->run(loop::compile(loop::parse(file.source)), plan);
  write_atomically(options.snapshot, to_snapshot(file, trace));
}

TestCase as_test_case(const CheckedFile& file, int code) {
  using enum TestCase::Outcome;
  const Verdict verdict = file.report.verdict;
  return {file.name,
          verdict == Verdict::Steady ? Passed : (code == 0 ? Skipped : (code == 1 ? Failed : Error)),
          word(file).headline, to_text(file)};
}

Finding shrink_loop(const std::string& text, const Report& report, Targets& targets, const Options& options) {
  Target& target = targets.for_loops();
  // Evidence is too costly to gather for each candidate, so they are compared by what the model's check calls
  // them.
  const std::string& pinned = report.evidence ? report.former_signatures.front() : report.signature;
  const fuzz::Hunt hunt{.target = targets.options(), .pinned = pinned, .full_budget = true};
  fuzz::ShrinkOptions shrinking{.passes = !options.no_passes};
  if (options.no_passes) {
    shrinking.minimiser = fuzz::Effort::alone();
  } else if (!options.no_minimiser && !target.profile().is_slow_to_start &&
             has_sibling_program(fuzz::kFastFuzzer) &&
             report.trace.last.operations < kMaxOperationsToMinimise) {
    shrinking.minimiser = fuzz::Effort::before_passes();
  }
  Finding finding =
      fuzz::shrunk_findings(text, hunt, target, shrinking, report.evidence ? &targets.for_steps() : nullptr)
          .back();
  if (options.issue) {
    const auto [again, smallest] = targets.check(finding.repro, "", {});
    finding.repro = fuzz::issue_text(smallest->loop, again, *target.release(), *hunt.target.python);
  }
  return finding;
}

Finding shrink_script(const std::string& text, const Report& report, Targets& targets,
                      const Options& options) {
  const std::string& path = options.paths.at(0);
  steps::Runner& runner = targets.for_steps();
  Finding finding = (report.waste ? steps::shrink_waste : steps::shrink_script)(runner, text, path, report);
  if (options.issue)
    finding.repro = fuzz::issue_text(finding.repro,
                                     report.waste ? steps::check_waste(runner, finding.repro, path)
                                                  : steps::check_script(runner, finding.repro, path),
                                     runner, *targets.options().python);
  return finding;
}

}  // namespace

int check_files(const Options& options) {
  if (!options.snapshot.empty() && options.paths.size() > 1)
    throw std::runtime_error("--snapshot takes one loop at a time");
  if (!options.profile().has_engine_devices &&
      (options.thorough || options.memory > 0 || !options.snapshot.empty()))
    throw std::runtime_error(
        "--thorough, --memory and --snapshot need the engine's allocator, so not --target torch or a target "
        "file");
  if (options.target_file && !options.rules.empty())
    throw std::runtime_error(
        "--rules chooses what the model predicts, whereas --target runs the framework itself");
  const Stopwatch stopwatch;
  Targets targets(options, options.thorough ? "cpu" : "meta");
  if (options.thorough && options.device == "meta")
    complain("meta computes nothing, so gradients are not checked");
  std::vector<int> codes;
  std::vector<CheckedFile> for_page;
  TestRun run{"leakloop check"};
  for (const std::string& path : options.paths) {
    try {
      CheckedFile file = check_file(path, targets, options);
      print_to(
          stdout, "{}",
          options.json ? to_json(file) + "\n" : (codes.empty() ? "" : "\n") + to_text(file, wants_colour()));
      const Report& report = file.report;
      const int code = exit_code(report.verdict);
      codes.push_back(code == 1 && !options.fail_on.includes(report) ? 0 : code);
      run.cases.push_back(as_test_case(file, codes.back()));
      if (!options.snapshot.empty()) write_snapshot(file, options);
      if (!options.html.empty()) for_page.push_back(std::move(file));
    } catch (const loop::Refusal& refusal) {
      complain(describe(refusal, path) +
               (refusal.may_be_python ? "; any PyTorch script can be run with: " + watch_command(path) : ""));
      codes.push_back(kExitUsage);
      run.cases.push_back({path, TestCase::Outcome::Error, describe(refusal, path)});
    }
  }
  if (!for_page.empty()) write_atomically(options.html, to_html(for_page));
  run.summary = fmt::format("{} of {} steady, on {}",
                            std::ranges::count(run.cases, TestCase::Outcome::Passed, &TestCase::outcome),
                            counted(std::ssize(codes), "loop"), targets.name());
  run.seconds = stopwatch.seconds();
  write_ci_reports(options, run);
  const bool any_ran = std::ranges::any_of(codes, [](int code) { return code != kExitUsage; });
  if (options.device == "auto" && !options.json && any_ran)
    complain(fmt::format("\n(device: {}, chosen by auto)", targets.name()));
  return combined_exit_code(codes);
}

int shrink_file(const Options& options) {
  const std::string& path = options.paths.at(0);
  try {
    const std::string text = read_source(path);
    Targets targets(options, options.thorough ? "cpu" : "meta");
    const auto [report, program] = targets.check(text, path, checking_for(hunting_for(options, text)));
    if (options.issue && (!options.profile().has_bug_tracker || !is_bug(report.verdict)))
      throw std::runtime_error(
          fmt::format("--issue needs --target torch or another Python target, and a leak or a fault there; "
                      "the verdict is {}",
                      name_of(report.verdict)));
    if (report.signature.empty()) {
      print_to(stderr,
               "{}: there is nothing to shrink: the verdict is {}. A finding of a planted defect needs its "
               "--defect.\n",
               path, name_of(report.verdict));
      return kExitUsage;
    }
    const Finding finding = (program ? shrink_loop : shrink_script)(text, report, targets, options);
    if (!options.out.empty()) write_atomically(options.out, finding.repro);
    if (options.json) {
      Json json{{"signature", finding.signature},
                {"verdict", name_of(finding.verdict)},
                {"statements", finding.statements},
                {"file", options.out.empty() ? Json() : Json(options.out)},
                {"loop", finding.repro}};
      add_evidence_fields(json, finding.evidence, options.out.empty() ? "-" : options.out);
      if (finding.waste) json["waste"] = to_json(finding.waste);
      if (is_gpu_fake()) json["fake_gpu"] = notes_on_fake_gpu();
      print_to(stdout, "{}\n", dump(json));
    } else if (options.out.empty()) {
      print_to(stdout, "{}", finding.repro);
    }
    print_to(stderr, "shrunk to {} on {}\n{}", counted(finding.statements, "statement"), targets.name(),
             printable(text_on_fake_gpu()));
    return 0;
  } catch (const loop::Refusal& refusal) {
    complain(describe(refusal, path));
    return kExitUsage;
  }
}

int list_defects() {
  for (const engine::DefectInfo& info : engine::defect_catalogue())
    print_to(stdout, "{:<25}{}{}\n", info.name, info.description,
             info.is_deep() ? " (deep)" : (info.is_waste() ? " (waste)" : ""));
  return 0;
}

}  // namespace leakloop::cli
