#include "fuzz/campaign.h"

#include <poll.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <list>

#include "fuzz/minimiser.h"
#include "properties/corpus/entry.h"
#include "properties/corpus/files.h"
#include "properties/generate/random.h"
#include "properties/loop/parser.h"
#include "properties/loop/walk.h"

namespace leakloop::fuzz {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr int kMinimiserRuns = 12;

volatile std::sig_atomic_t interrupted = 0;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The sanitizer's or libFuzzer's summary, without places and addresses.
std::string crash_signature(const std::string& log) {
  const std::size_t start = log.rfind("SUMMARY: ");
  if (start == std::string::npos) return "crash: no summary";
  const std::string summary = log.substr(start + 9, log.find('\n', start) - start - 9);
  const std::string kind = summary.substr(0, summary.find_first_of("/(0123456789"));
  const std::size_t function = summary.find(" in ");
  const std::string place = function == std::string::npos
                                ? ""
                                : summary.substr(function, summary.find_first_of("(<", function) - function);
  return "crash: " + kind.substr(0, kind.find_last_not_of(" .") + 1) + place;
}

struct Worker {
  TemporaryFolder folder;
  std::unique_ptr<Process> process;
  std::string unread;
  std::int64_t runs = 0;  ///< its share; zero for no limit
  double started = 0;
  Event latest;
};

class Campaign {
 public:
  Campaign(const CampaignOptions& options, const CampaignListener& listener)
      : options_(options), listener_(listener), seeds_(options.seed) {}

  CampaignResult run() && {
    engine_target(options_.hunt.engine);  // fails here, with a clear message, if a worker would
    if (!options_.corpus.empty()) fs::create_directories(options_.corpus);
    for (int job = 0; job < options_.jobs; ++job) {
      const std::int64_t share = (options_.runs + job) / options_.jobs;
      if (options_.runs == 0 || share > 0) start(workers_.emplace_back(), share);
    }
    while (!workers_.empty() && interrupted == 0 && !has_enough()) {
      std::vector<pollfd> pipes;
      for (const Worker& worker : workers_) pipes.push_back({worker.process->events(), POLLIN, 0});
      poll(pipes.data(), pipes.size(), 250);
      auto pipe = pipes.begin();
      workers_.remove_if([&](Worker& worker) { return (pipe++)->revents != 0 && !hear(worker); });
      result_.seconds = seconds_since(start_);
      listener_.progress(result_);
    }
    return std::move(result_);
  }

 private:
  bool has_enough() const {
    return options_.max_findings > 0 && std::ssize(result_.findings) >= options_.max_findings;
  }
  bool uses_libfuzzer() const { return options_.generator == CampaignOptions::Generator::LibFuzzer; }

  void start(Worker& worker, std::int64_t runs) {
    Hunt hunt = options_.hunt;
    hunt.supervised = true;
    worker.runs = runs;
    worker.started = seconds_since(start_);
    worker.latest = {};
    worker.unread.clear();
    const double seconds = options_.seconds > 0 ? std::max(options_.seconds - worker.started, 1e-3) : 0;
    const std::uint64_t seed = seeds_.next() % ((1U << 31U) - 1) + 1;  // to libFuzzer, zero means any
    Process::Command command;
    if (uses_libfuzzer()) {
      command = fuzzer_command(hunt, worker.folder.path());
      // libFuzzer stops once the whole seconds that have passed exceed its limit.
      const int limit = seconds > 0 ? std::max(static_cast<int>(std::ceil(seconds)) - 1, 1) : 0;
      command.arguments.insert(
          command.arguments.end(),
          {fmt::format("-seed={}", seed), fmt::format("-max_total_time={}", limit),
           fmt::format("-runs={}", runs > 0 ? std::min<std::int64_t>(runs + 2, INT32_MAX) : -1),
           fmt::format("-reload={}", options_.jobs > 1 ? 10 : 0), "-max_len=1500",
           "-exact_artifact_path=crash",
           (options_.corpus.empty() ? scratch_corpus_.path() : fs::absolute(options_.corpus)).string()});
    } else {
      command = {{sibling_program("leakloop"), "prop-worker", std::to_string(seed), std::to_string(runs),
                  std::to_string(seconds)},
                 {{kHuntVariable, hunt.encode()}, {"OPENBLAS_NUM_THREADS", "1"}},
                 worker.folder.path()};
    }
    worker.process = std::make_unique<Process>(command);
  }

  /// Returns whether the worker goes on.
  bool hear(Worker& worker) {
    std::array<char, 1 << 16> piece;
    const ssize_t count = read(worker.process->events(), piece.data(), piece.size());
    if (count < 0) return true;
    if (count == 0) return !worker.process->wait() && recover(worker);
    worker.unread.append(piece.data(), count);
    for (std::size_t end = worker.unread.find('\n'); end != std::string::npos;
         end = worker.unread.find('\n')) {
      const Event event = Event::decode(std::string_view(worker.unread).substr(0, end));
      worker.unread.erase(0, end + 1);
      result_.loops += event.loops - worker.latest.loops;
      result_.raised += event.raised - worker.latest.raised;
      worker.latest = event;
      if (!event.signature.empty() && is_new(event.signature))
        shrink_and_save(event, worker.started + event.seconds);
    }
    return true;
  }

  bool is_new(const std::string& signature) const {
    return !has_enough() && std::ranges::none_of(result_.findings, [&](const Finding& known) {
      return cause_of(known.signature) == cause_of(signature);
    });
  }

  void shrink_and_save(const Event& event, double found_after) {
    const Clock::time_point began = Clock::now();
    Hunt hunt = options_.hunt;
    hunt.pinned = event.signature;
    const Repro repro =
        make_repro(event.loop, hunt, {.minimiser_runs = uses_libfuzzer() ? kMinimiserRuns : 0});
    save({event.signature, repro, {}, found_after, event.loops, seconds_since(began)});
  }

  /// A worker has died. If libFuzzer saved the loop that did it, that is a finding, and the campaign goes on.
  bool recover(Worker& worker) {
    const fs::path artifact = worker.folder.path() / "crash";
    const std::string log = worker.process->log();
    const std::string text = fs::exists(artifact) ? read_source(artifact) : "";
    fs::remove(artifact);
    if (text.empty())
      throw std::runtime_error(fmt::format("a worker died; --seed {} should do it again. Its output was:\n{}",
                                           options_.seed, log));

    if (const std::string signature = crash_signature(log); is_new(signature)) {
      // It is not shrunk: running it here would take this process down too.
      const std::string header =
          fmt::format("# A crash of the fuzzer; `leakloop-fuzzer FILE` shows it again.\n# {}\n", signature);
      save({signature,
            {Verdict::Fault, loop::count_statements(loop::parse(text)), header + text},
            {},
            seconds_since(start_),
            worker.latest.loops});
      write_atomically(fs::path(result_.findings.back().file).replace_extension(".log"), log);
    }
    const std::int64_t runs_left = worker.runs - std::max<std::int64_t>(worker.latest.loops, 1);
    if ((worker.runs > 0 && runs_left <= 0) ||
        (options_.seconds > 0 && seconds_since(start_) >= options_.seconds))
      return false;
    start(worker, std::max<std::int64_t>(runs_left, 0));
    return true;
  }

  void save(Finding finding) {
    // The name follows from the contents, so no campaign overwrites another's finding.
    finding.file = options_.out / fmt::format("{}_{:06x}.py", file_stem(finding.signature),
                                              std::hash<std::string>()(finding.repro.text) & 0xffffffU);
    try {
      fs::create_directories(options_.out);
      write_atomically(finding.file, finding.repro.text);
    } catch (const std::system_error& error) {
      throw std::runtime_error(fmt::format("{}; the finding was:\n{}", error.what(), finding.repro.text));
    }
    listener_.finding(result_.findings.emplace_back(std::move(finding)));
  }

  const CampaignOptions& options_;
  const CampaignListener& listener_;
  generate::Random seeds_;
  Clock::time_point start_ = Clock::now();
  TemporaryFolder scratch_corpus_;
  std::list<Worker> workers_;
  CampaignResult result_;
};

}  // namespace

CampaignResult run_campaign(const CampaignOptions& options, const CampaignListener& listener) {
  interrupted = 0;
  const auto note = [](int) { interrupted = 1; };
  const auto on_interrupt = std::signal(SIGINT, note);
  const auto on_terminate = std::signal(SIGTERM, note);
  const loop::Finally restore([&] {
    std::signal(SIGINT, on_interrupt);
    std::signal(SIGTERM, on_terminate);
  });
  return Campaign(options, listener).run();
}

}  // namespace leakloop::fuzz
