#include <CLI/CLI.hpp>
#include <csignal>

#include "cli/output.h"
#include "fuzz/search/unguided_search.h"
#include "properties/targets/preloads.h"
#include "properties/targets/python_worker.h"

namespace leakloop::cli {
namespace {

/// Turns a size such as "4.5GiB" into a number of bytes. As CLI11 wants, it returns what is wrong.
std::string to_whole_bytes(std::string& size) {
  char* unit = nullptr;
  const double count = std::strtod(size.c_str(), &unit);
  std::string one = "1" + std::string(unit);
  if (unit == size.c_str() || !CLI::AsSizeValue(true)(one).empty() ||
      !(std::abs(count * std::stod(one)) < 0x1p63))
    return fmt::format("'{}' is not a size, such as 16GiB or 4.5GB", size);
  size = std::to_string(static_cast<std::int64_t>(count * std::stod(one)));
  return "";
}

const std::vector<std::string> kKindsOfFinding{"unbounded", "regional", "collectable", "fault", "waste"};

/// The arguments in the reversed order that CLI11 takes. The kinds after `--fail-on` become one argument, so
/// that the option takes no file that follows them.
std::vector<std::string> arguments_of(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (const std::string argument : std::span(argv + 1, argv + argc)) {
    if (arguments.size() > 1 && arguments[arguments.size() - 2] == "--fail-on" &&
        std::ranges::count(kKindsOfFinding, argument) > 0) {
      arguments.back() += "," + argument;
    } else {
      arguments.push_back(argument);
    }
  }
  return {arguments.rbegin(), arguments.rend()};
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "leakloop " LEAKLOOP_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer("With no command, it checks random loops, plants a leak, and finds and shrinks it.");
    add_check();
    add_campaign("prop", "Check the invariants on loops from RapidCheck", "--runs 100000 --seed 1",
                 run_properties);
    add_fuzz();
    add_sweep();
    add_shrink();
    add_replay();
    add_corpus();
    app_.add_subcommand("defects", "List the defects that can be planted")
        ->footer("Example: leakloop defects")
        ->callback([this] { command_ = [](const Options&) { return list_defects(); }; });
    // These two are only listed: see run.
    app_.add_subcommand("watch", "Name the leak in an unedited PyTorch job");
    app_.add_subcommand("report", "Show or merge saved reports");
    add_worker();
  }

  int run(int argc, char** argv) {
    const std::string_view name = argc > 1 ? argv[1] : "";
    if (name == "watch" || name == "report") return run_in_python({argv + 1, argv + argc});
    try {
      app_.parse(arguments_of(argc, argv));
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kExitUsage;
    }
    if (options_.target != "engine") {
      options_.target_file = std::make_shared<steps::TargetFile>(steps::read_target_file(options_.target));
      // A campaign on a built-in target runs no code of the user's.
      const bool runs_own_code = !options_.target_file->is_built_in || !options_.paths.empty();
      if (!reserve_preloads_for_python(options_.sanitize && runs_own_code))
        complain(
            "warning: --sanitize finds no runtime of ASan; install g++, or name the runtime in LD_PRELOAD");
    }
    require_writable_reports(options_);
    const std::optional<FakeGpu> fake = open_fake_gpu();
    if (options_.hunts_waste() && fake)
      throw std::invalid_argument("--hunt waste compares gradients, which a fake GPU does not compute");
    return command_(options_);
  }

 private:
  using Command = std::function<int(const Options&)>;

  /// The hidden commands keep the fake that they have inherited.
  std::optional<FakeGpu> open_fake_gpu() {
    if (app_.got_subcommand("resident-python") || app_.got_subcommand("prop-worker")) return std::nullopt;
    if (options_.fake_gpu.empty() && options_.target_file && options_.device == "cuda")
      options_.fake_gpu = environment_variable(kFakeGpuVariable);
    unsetenv(kFakeGpuVariable);
    if (options_.fake_gpu.empty()) return std::nullopt;
    if (!options_.target_file)
      throw std::invalid_argument("--fake-gpu needs --target torch, or a target file that extends it");
    if (options_.device != "auto" && options_.device != "cuda")
      throw std::invalid_argument("--fake-gpu is a cuda device, so it cannot go with --device " +
                                  options_.device);
    options_.device = "cuda";
    return std::optional<FakeGpu>(std::in_place, options_.fake_gpu);
  }

  CLI::App* add_command(const std::string& name, const std::string& summary, const std::string& example,
                        const Command& command) {
    CLI::App* app =
        app_.add_subcommand(name, summary)->footer(fmt::format("Example: leakloop {} {}", name, example));
    app->callback([this, command] { command_ = command; });
    app->add_option("--device", options_.device, "Where the target runs (default: auto)")
        ->check(CLI::IsMember({"auto", "cpu", "cuda", "meta"}));
    app->add_option("--fake-gpu", options_.fake_gpu,
                    "Run a Python target on a GPU that computes nothing, such as 24GiB or 2x80GiB")
        ->check([](const std::string& size) { return size.empty() ? "needs a size, such as 24GiB" : ""; })
        ->type_name("SIZE");
    add_target(*app);
    app->add_option("--defect", options_.defects, "Switch on a planted defect; may be repeated")
        ->type_name("NAME")
        ->allow_extra_args(false);
    app->add_flag("--json", options_.json, "Write JSON to standard output");
    return app;
  }

  void add_target(CLI::App& app) {
    app.add_option("--target", options_.target,
                   "What is under test: engine, torch, paddle, mlx or a .toml file (default: engine)")
        ->type_name("NAME|FILE");
    app.add_option("--python", options_.python, "The Python whose framework is tested (default: python3)")
        ->type_name("PATH");
  }

  /// For the commands that take any script.
  void add_script_options(CLI::App& app) {
    app.add_option("--hunt", options_.hunt,
                   "With waste, look for memory that backward does not need (default: leaks, or what a "
                   "file's signature says)")
        ->check(CLI::IsMember({"leaks", "waste"}));
    app.add_flag("--sanitize", options_.sanitize, "On a Python target, run code that was built with ASan");
    app.footer("On a Python target, this runs the scripts that it is given, as pytest does.\n" +
               app.get_footer());
  }

  void add_ci_reports(CLI::App& app) {
    app.add_option("--fail-on", options_.fail_on.kinds,
                   "The kinds of finding that give exit code 1; others are only reported (default: all)")
        ->check(CLI::IsMember(kKindsOfFinding))
        ->allow_extra_args(false)
        ->delimiter(',')
        ->type_name("KIND");
    app.add_option("--junit", options_.junit, "Write JUnit XML")->type_name("FILE");
    app.add_option("--summary", options_.summary, "Append a job summary in Markdown")->type_name("FILE");
  }

  void add_mutes(CLI::App& app) {
    app.add_option("--mute", options_.mutes,
                   "A list of known signatures, each with a reason; may be repeated")
        ->type_name("FILE")
        ->allow_extra_args(false);
  }

  void add_replay() {
    CLI::App* app = add_command("replay", "Check saved loops against their recorded verdicts",
                                "corpus/regressions", replay_files);
    app->add_option("paths", options_.paths, "Files and folders (default: the project's corpus)");
    add_mutes(*app);
    add_ci_reports(*app);
    add_script_options(*app);
  }

  void add_corpus() {
    CLI::App* corpus = app_.add_subcommand("corpus", "Keep a corpus small")
                           ->require_subcommand(1)
                           ->footer("Example: leakloop corpus stats work");
    const auto add = [&](const std::string& name, const std::string& summary, const std::string& example,
                         const Command& command) {
      CLI::App* app = corpus->add_subcommand(name, summary)
                          ->footer(fmt::format("Example: leakloop corpus {} {}", name, example));
      app->callback([this, command] { command_ = command; });
      app->add_flag("--json", options_.json, "Write JSON to standard output");
      return app;
    };
    CLI::App* merge = add("merge", "Add the loops that cover something new, and all regressions",
                          "work shard-1 shard-2", merge_corpora);
    merge->add_option("destination", options_.corpus, "The folder to add to")->required();
    merge->add_option("sources", options_.paths, "Folders and files, which stay as they are")->required();
    add_target(*merge);
    CLI::App* prune =
        add("prune", "Remove the loops that campaigns added and that cover nothing of their own", "work",
            prune_corpus);
    prune->add_option("folder", options_.corpus, "The corpus")->required();
    add_target(*prune);
    add("stats", "Count loops, verdicts and signatures", "work", describe_corpus)
        ->add_option("paths", options_.paths, "Files and folders (default: the project's corpus)");
  }

  void add_check() {
    CLI::App* app =
        add_command("check", "Give one verdict a loop, with who holds the memory and the line to change",
                    "train.py --memory 16GiB", check_files);
    app->add_option("files", options_.paths, "Loops; - reads standard input")->required();
    app->add_flag("--thorough", options_.thorough, "Check the costly invariants too");
    app->add_option("--memory", options_.memory, "Say when this much device memory runs out")
        ->transform(CLI::Validator(to_whole_bytes, ""))
        ->check(CLI::PositiveNumber.description(""))
        ->type_name("SIZE");
    app->add_option("--rules", options_.rules,
                    "Answer for PyTorch, or for leakloop's engine (default: pytorch)")
        ->check(CLI::IsMember({"pytorch", "engine"}));
    app->add_option("--html", options_.html, "Write a page with plots, the source and the owners")
        ->type_name("FILE");
    app->add_option("--snapshot", options_.snapshot, "Write a snapshot for PyTorch's memory viewer")
        ->type_name("FILE");
    add_ci_reports(*app);
    add_script_options(*app);
  }

  void add_shrink() {
    CLI::App* app = add_command("shrink", "Print the smallest loop with the same signature",
                                "finding.py --defect accumulator-cycle", shrink_file);
    app->add_option("file", options_.paths, "A loop that leaks, faults or grows; - reads standard input")
        ->required()
        ->expected(1);
    app->add_flag("--thorough", options_.thorough, "Check the costly invariants too");
    app->add_option("--out", options_.out, "Write it to a file instead")->type_name("FILE");
    app->add_flag("--issue", options_.issue, "Write a report for the framework's bug tracker");
    add_script_options(*app);
    CLI::Option* no_passes =
        app->add_flag("--no-passes", options_.no_passes, "Use libFuzzer's minimiser alone");
    app->add_flag("--no-minimiser,--no-minimizer", options_.no_minimiser, "Use leakloop's own passes alone")
        ->excludes(no_passes);
  }

  CLI::App* add_campaign(const std::string& name, const std::string& summary, const std::string& example,
                         const Command& command) {
    const CLI::Validator positive(
        [](const std::string& text) {
          return std::strtod(text.c_str(), nullptr) > 0 ? "" : "must be a positive number";
        },
        "");
    CLI::App* app = add_command(name, summary, example, command);
    app->add_option("--hunt", options_.hunt,
                    "Leaks and faults of the target, memory that its backward does not need, or loops that "
                    "grow by their own fault (default: leaks)")
        ->check(CLI::IsMember({"leaks", "waste", "growth"}));
    app->add_option("--only", options_.only,
                    "With --target torch: only the loops that the model judges, or only closed steps")
        ->check(CLI::IsMember({"loops", "steps"}));
    app->add_option_function<std::uint64_t>(
        "--seed", [this](std::uint64_t seed) { options_.seed = seed; },
        "The same seed gives the same loops (default: random)");
    app->add_option("--runs", options_.runs, "Stop after this many loops")->check(positive);
    app->add_option("--time", options_.seconds, "Stop after this long")
        ->check(positive)
        ->type_name("SECONDS");
    app->add_option("--jobs", options_.jobs, "Worker processes (default: 1)")->check(CLI::Range(1, 1024));
    app->add_option("--max-findings", options_.max_findings, "Stop after this many findings")
        ->check(positive);
    app->add_flag("--stats", options_.stats,
                  "Print how often each form was emitted, dropped, raised and kept");
    app->add_option("--out", options_.out, "Where findings go (default: findings)")->type_name("DIR");
    add_mutes(*app);
    add_ci_reports(*app);
    return app;
  }

  void add_fuzz() {
    CLI::App* app = add_campaign("fuzz", "Run a libFuzzer campaign; findings are shrunk and saved",
                                 "--defect saved-output-cycle --time 30", run_fuzzer);
    app->add_option("--corpus", options_.corpus, "Working corpus, which is read and added to (default: none)")
        ->type_name("DIR");
    app->add_flag("--sanitize", options_.sanitize,
                  "Run every loop of the engine under ASan and UBSan, rather than those that add coverage; "
                  "or run a Python target's code that was built with ASan");
    app->add_flag("--no-feedback", options_.no_feedback,
                  "Keep loops by chance, to measure what guidance is worth");
  }

  void add_sweep() {
    CLI::App* app =
        add_campaign("sweep", "Take each entry of a framework's own op databases through each life cycle",
                     "--target torch --jobs 4", run_sweep);
    for (const char* name : {"--only", "--seed", "--defect"}) app->remove_option(app->get_option(name));
  }

  /// The hidden commands with which `prop` and `sweep` start their workers, and `check_op` its Python.
  void add_worker() {
    CLI::App* resident = app_.add_subcommand("resident-python")->group("");
    resident->add_option("python", options_.python)->required();
    resident->callback(
        [this] { command_ = [](const Options& options) -> int { become_resident_python(options.python); }; });
    CLI::App* app = app_.add_subcommand("prop-worker")->group("");
    app->callback([this] {
      command_ = [](const Options&) {
        fuzz::hunt_without_guidance();
        return 0;
      };
    });
  }

  CLI::App app_{"Finds, explains and shrinks memory leaks in autograd training loops.", "leakloop"};
  Options options_;
  Command command_ = [](const Options&) { return demonstrate(); };
};

}  // namespace
}  // namespace leakloop::cli

int main(int argc,
         char** argv) {  // NOLINT(bugprone-exception-escape): only if memory runs out
  using namespace leakloop;
  // A write then fails with an error, instead of killing us. Unlike SIG_IGN, a handler is not passed on to
  // children.
  for (const int signal : {SIGPIPE, SIGXFSZ}) {
    if (std::signal(signal, [](int) {}) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  try {
    const int code = cli::CommandLine().run(argc, argv);
    if (const std::error_code error = cli::output_error())
      throw std::system_error(error, "cannot write to standard output");
    return code;
  } catch (const std::exception& error) {
    cli::complain(std::string("leakloop: ") + error.what());
    return kExitUsage;
  }
}
