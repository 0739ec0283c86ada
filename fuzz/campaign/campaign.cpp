#include "fuzz/campaign/campaign.h"

#include <poll.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <deque>
#include <list>

#include "fuzz/campaign/minimiser.h"
#include "properties/corpus/entry.h"
#include "properties/corpus/files.h"
#include "properties/generate/random.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"
#include "properties/loop/walk.h"

namespace leakloop::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr int kExchangeSeconds = 5;

volatile std::sig_atomic_t interrupted = 0;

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

/// A finding that is saved as it came, and waits to be shrunk.
struct UnshrunkFinding {
  Event event;
  fs::path file;
};

class Campaign {
 public:
  Campaign(const CampaignOptions& options, Target& target, const CampaignListener& listener)
      : options_(options), target_(target), listener_(listener), seeds_(options.seed) {}

  CampaignResult run() && {
    require_writable(options_.out);
    if (!options_.corpus.empty()) corpus_.emplace(options_.corpus, scratch_corpus_.path(), listener_.damaged);
    for (int job = 0; job < options_.jobs; ++job) {
      const std::int64_t share = (options_.runs + job) / options_.jobs;
      if (options_.runs == 0 || share > 0) start(workers_.emplace_back(), share);
    }
    while (!workers_.empty() && interrupted == 0 && !has_enough()) {
      listen(250);
      exchange_corpus();
      listener_.progress(result_);
    }
    listen(0);  // what the workers have sent by now
    workers_.clear();
    if (corpus_) corpus_->publish();
    return std::move(result_);
  }

 private:
  /// The folder itself is made only for a finding.
  static void require_writable(fs::path folder) {
    for (folder = fs::absolute(folder); !fs::exists(folder);) folder = folder.parent_path();
    make_folder(folder);
  }

  void listen(int milliseconds) {
    std::vector<pollfd> pipes;
    for (const Worker& worker : workers_) pipes.push_back({worker.process->events(), POLLIN, 0});
    poll(pipes.data(), pipes.size(), milliseconds);
    auto pipe = pipes.begin();
    workers_.remove_if([&](Worker& worker) { return (pipe++)->revents != 0 && !hear(worker); });
    for (; !unshrunk_.empty(); unshrunk_.pop_front()) shrink_and_save(unshrunk_.front());
    result_.seconds = stopwatch_.seconds();
  }

  void exchange_corpus() {
    if (!corpus_ || stopwatch_.seconds() < next_exchange_) return;
    const Stopwatch cost;
    corpus_->publish();
    corpus_->fetch();
    // Listing a large corpus takes a while, so that is done less often.
    next_exchange_ = stopwatch_.seconds() + std::max<double>(kExchangeSeconds, 20 * cost.seconds());
  }

  bool has_enough() const {
    return options_.max_findings > 0 &&
           std::ssize(result_.findings) + std::ssize(unshrunk_) >= options_.max_findings;
  }
  bool uses_libfuzzer() const { return options_.generator == CampaignOptions::Generator::LibFuzzer; }

  void start(Worker& worker, std::int64_t runs) {
    Hunt hunt = options_.hunt;
    hunt.supervised = true;
    worker.runs = runs;
    worker.started = stopwatch_.seconds();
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
           fmt::format("-reload={}", options_.jobs > 1 || corpus_ ? 10 : 0),
           fmt::format("-max_len={}", kMaxInputBytes), "-exact_artifact_path=crash",
           scratch_corpus_.path().string()});
    } else {
      command = {
          {sibling_program("leakloop"), "prop-worker", std::to_string(seed), std::to_string(runs),
           std::to_string(seconds)},
          {{kHuntVariable, hunt.encode()}, {"OPENBLAS_NUM_THREADS", "1"}, {"TMPDIR", worker.folder.path()}},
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
      Event event = Event::decode(std::string_view(worker.unread).substr(0, end));
      worker.unread.erase(0, end + 1);
      result_.loops += event.loops - worker.latest.loops;
      result_.raised += event.raised - worker.latest.raised;
      worker.latest = event;
      if (event.signature.empty() || !admit(event.signature)) continue;
      event.seconds += worker.started;
      fs::path file =
          write(event.signature, unshrunk_repro(event.loop, hunt_for(event.signature), target_).text);
      unshrunk_.push_back({std::move(event), std::move(file)});
    }
    return true;
  }

  /// Whether this is to be a finding: the first of its cause, and not muted.
  bool admit(const std::string& signature) {
    if (has_enough() || !causes_.emplace(cause_of(signature)).second) return false;
    const std::optional<std::string> reason = options_.mutes.reason_for(signature);
    if (reason) result_.muted.emplace(signature, *reason);
    return !reason;
  }

  Hunt hunt_for(const std::string& signature) const {
    Hunt hunt = options_.hunt;
    hunt.pinned = signature;
    return hunt;
  }

  void shrink_and_save(const UnshrunkFinding& unshrunk) {
    const Event& event = unshrunk.event;
    const Stopwatch shrinking;
    // The minimiser starts a process for every step, and importing PyTorch takes seconds.
    const bool minimises = uses_libfuzzer() && interrupted == 0 && !target_.profile().is_slow_to_start;
    const Repro repro = make_repro(event.loop, hunt_for(event.signature), target_,
                                   {minimises ? Effort::before_passes() : Effort()});
    const fs::path file = write(event.signature, repro.text);
    if (file != unshrunk.file) fs::remove(unshrunk.file);
    announce({event.signature, repro, file, event.seconds, event.loops, shrinking.seconds()});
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

    if (const std::string signature = crash_signature(log); admit(signature)) {
      // It is not shrunk: running it here would take this process down too.
      const loop::Loop loop = loop::parse(text.substr(0, text.find('\0')));
      const Repro repro{
          Verdict::Fault, loop::count_statements(loop),
          fmt::format("# A crash of the fuzzer; `leakloop-fuzzer FILE` shows it again.\n# {}\n{}", signature,
                      loop::print(loop))};
      const fs::path file = write(signature, repro.text);
      write_atomically(fs::path(file).replace_extension(".log"), log);
      announce({signature, repro, file, stopwatch_.seconds(), worker.latest.loops});
    }
    const std::int64_t runs_left = worker.runs - std::max<std::int64_t>(worker.latest.loops, 1);
    if ((worker.runs > 0 && runs_left <= 0) ||
        (options_.seconds > 0 && stopwatch_.seconds() >= options_.seconds))
      return false;
    start(worker, std::max<std::int64_t>(runs_left, 0));
    return true;
  }

  fs::path write(const std::string& signature, const std::string& text) const {
    // The name follows from the contents, so no campaign overwrites another's finding.
    fs::path file =
        options_.out / fmt::format("{}_{}.py", file_stem(signature), hash_name(text).substr(0, 8));
    try {
      make_folder(options_.out);
      write_atomically(file, text);
    } catch (const std::system_error& error) {
      throw std::runtime_error(fmt::format("{}; the finding was:\n{}", error.what(), text));
    }
    return file;
  }

  void announce(Finding finding) { listener_.finding(result_.findings.emplace_back(std::move(finding))); }

  const CampaignOptions& options_;
  Target& target_;
  const CampaignListener& listener_;
  generate::Random seeds_;
  Stopwatch stopwatch_;
  TemporaryFolder scratch_corpus_;
  std::optional<WorkingCorpus> corpus_;
  double next_exchange_ = kExchangeSeconds;
  std::deque<UnshrunkFinding> unshrunk_;
  std::set<std::string, std::less<>> causes_;
  std::list<Worker> workers_;
  CampaignResult result_;
};

}  // namespace

CampaignResult run_campaign(const CampaignOptions& options, Target& target,
                            const CampaignListener& listener) {
  interrupted = 0;
  const auto note = [](int) { interrupted = 1; };
  const auto on_interrupt = std::signal(SIGINT, note);
  const auto on_terminate = std::signal(SIGTERM, note);
  const Finally restore([&] {
    std::signal(SIGINT, on_interrupt);
    std::signal(SIGTERM, on_terminate);
  });
  return Campaign(options, target, listener).run();
}

}  // namespace leakloop::fuzz
