// check, shrink, replay and defects.

#include "cli/commands.h"
#include "engine/core/defects.h"
#include "fuzz/process.h"
#include "properties/corpus/files.h"
#include "properties/corpus/replay.h"
#include "properties/loop/parser.h"
#include "properties/report/json.h"
#include "properties/report/report.h"

namespace leakloop::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMinimiserRunsAlone = 500;
constexpr int kMinimiserRunsBeforePasses = 12;
/// The minimiser starts two processes for every step, which is too slow for more operations than this.
constexpr std::int64_t kMaxOperationsToMinimise = 5000;

CheckedFile check_file(const std::string& path, Target& target, const Options& options) {
  CheckedFile file{.name = path, .source = read_source(path), .device = target.name()};
  const loop::Program program = loop::compile(loop::parse(file.source));
  const CheckOptions checking{.invariants = options.thorough ? Invariants::all() : Invariants::standard()};
  file.report = check(program, target, checking);
  // Every device gives the same figures, and meta gives them soonest.
  const std::unique_ptr<Target> meta = engine_target({"meta", options.defects});
  file.fix = find_fix(program, file.report, *meta, checking);
  if (options.memory > 0) file.exhaustion = find_exhaustion(program, file.report, *meta, options.memory);
  return file;
}

fs::path default_corpus() {
  const fs::path beside_build = fs::read_symlink("/proc/self/exe").parent_path() / "../../corpus";
  return fs::is_directory("corpus") || !fs::is_directory(beside_build) ? "corpus"
                                                                       : beside_build.lexically_normal();
}

}  // namespace

int check_files(const Options& options) {
  const std::unique_ptr<Target> target = engine_target(options.engine(options.thorough ? "cpu" : "meta"));
  if (options.thorough && options.device == "meta")
    fmt::print(stderr, "meta computes nothing, so gradients are not checked\n");
  std::vector<int> codes;
  for (const std::string& path : options.paths) {
    try {
      const CheckedFile file = check_file(path, *target, options);
      fmt::print("{}", options.json ? to_json(file) + "\n" : (codes.empty() ? "" : "\n") + to_text(file));
      std::fflush(stdout);
      codes.push_back(exit_code(file.report.verdict));
    } catch (const loop::Refusal& refusal) {
      fmt::print(stderr, "{}\n", describe(refusal, path));
      codes.push_back(kExitUsage);
    }
  }
  const bool any_ran = std::ranges::any_of(codes, [](int code) { return code != kExitUsage; });
  if (options.device == "auto" && !options.json && any_ran)
    fmt::print(stderr, "\n(device: {}, chosen by auto)\n", target->name());
  return combined_exit_code(codes);
}

int shrink_file(const Options& options) {
  const std::string& path = options.paths.at(0);
  try {
    const std::string text = read_source(path);
    fuzz::Hunt hunt{.engine = options.engine(options.thorough ? "cpu" : "meta"), .full_budget = true};
    const Report report =
        check(loop::compile(loop::parse(text)), *engine_target(hunt.engine),
              {.invariants = options.thorough ? Invariants::all() : Invariants::standard()});
    if (report.signature.empty()) {
      fmt::print(stderr,
                 "{}: there is nothing to shrink: the verdict is {}. A finding of a planted defect needs its "
                 "--defect.\n",
                 path, name_of(report.verdict));
      return kExitUsage;
    }
    hunt.pinned = report.signature;
    fuzz::ShrinkOptions shrinking{.passes = !options.no_passes};
    if (options.no_passes) {
      shrinking.minimiser_runs = kMinimiserRunsAlone;
    } else if (!options.no_minimiser && fuzz::has_sibling_program("leakloop-fuzzer") &&
               report.trace.last.operations < kMaxOperationsToMinimise) {
      shrinking.minimiser_runs = kMinimiserRunsBeforePasses;
    }
    const fuzz::Repro repro = fuzz::make_repro(text, hunt, shrinking);
    if (!options.out.empty()) write_atomically(options.out, repro.text);
    if (options.json) {
      fmt::print("{}\n", dump({{"signature", hunt.pinned},
                               {"verdict", name_of(repro.verdict)},
                               {"statements", repro.statements},
                               {"file", options.out.empty() ? Json() : Json(options.out)},
                               {"loop", repro.text}}));
    } else if (options.out.empty()) {
      fmt::print("{}", repro.text);
    }
    fmt::print(stderr, "shrunk to {} on {}\n", counted(repro.statements, "statement"), hunt.engine.device);
    return 0;
  } catch (const loop::Refusal& refusal) {
    fmt::print(stderr, "{}\n", describe(refusal, path));
    return kExitUsage;
  }
}

int replay_files(const Options& options) {
  const std::vector<std::string> paths =
      options.paths.empty() ? std::vector{default_corpus().string()} : options.paths;
  for (const std::string& path : paths) {
    if (!fs::exists(path)) throw std::runtime_error(path + ": there is no such file or folder");
  }
  const std::vector<fs::path> files = loop_files(paths);
  if (files.empty()) throw std::runtime_error(paths[0] + ": there are no .py files to replay");

  Replayer replayer(options.engine("meta"));
  Json failures = Json::array();
  for (const fs::path& file : files) {
    const std::optional<std::string> problem = replayer.replay(file);
    if (!problem) continue;
    failures.push_back({{"file", file.string()}, {"message", *problem}});
    if (!options.json) fmt::print("{}\n", *problem);
  }
  const std::string device = options.engine("meta").device;
  if (options.json) {
    fmt::print("{}\n", dump({{"files", files.size()},
                             {"passed", files.size() - failures.size()},
                             {"failures", failures},
                             {"device", device}}));
  } else {
    fmt::print("{}: {} passed, {} failed\n", device, files.size() - failures.size(), failures.size());
  }
  return failures.empty() ? 0 : 1;
}

int list_defects() {
  for (const engine::DefectInfo& info : engine::defect_catalogue())
    fmt::print("{:<24}{}\n", info.name, info.description);
  return 0;
}

}  // namespace leakloop::cli
