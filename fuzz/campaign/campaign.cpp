#include "fuzz/campaign/campaign.h"

#include <poll.h>

#include <csignal>
#include <cstring>
#include <list>

#include "fuzz/campaign/health.h"
#include "fuzz/campaign/recheck.h"
#include "fuzz/campaign/working_corpus.h"
#include "fuzz/search/replay_queue.h"
#include "properties/corpus/files.h"

namespace leakloop::fuzz {
namespace {

/// The sanitizers get this share of the workers' time, and enough of a start for a short campaign.
constexpr double kRecheckShare = 0.1;
constexpr double kRecheckStartSeconds = 0.25;
constexpr double kSecondsBetweenSaves = 2;
/// How long a worker may take to stop after the time is up. A closed step gets a few seconds in any case.
constexpr double kGraceSeconds = 1, kGraceSecondsForSteps = 5;
/// A worker that sends nothing for this long has hung. It is well over libFuzzer's own limit, which saves the
/// loop.
constexpr double kMaxSilentSeconds = 120;
/// A worker that is killed this often in a row before it has checked a loop is not replaced again.
constexpr int kMaxFruitlessStarts = 5;

/// libFuzzer exits with these after a timeout and when it is out of memory.
constexpr std::array kLibFuzzerLimitCodes{70, 71};

volatile std::sig_atomic_t interrupted = 0;

struct Worker {
  TemporaryFolder folder;
  std::optional<Process> process;
  LineReader lines;
  int job = 0;
  std::int64_t runs = 0;  ///< what is left of its share; zero for no limit
  double started = 0;
  double last_heard = 0;
  int fruitless_starts = 0;
  Progress progress;
  bool is_done = false;
  bool is_shrinking = false;
};

class Campaign {
 public:
  using Sanitize = CampaignOptions::Sanitize;

  Campaign(const CampaignOptions& options, const CampaignListener& listener)
      : options_(options),
        listener_(listener),
        seeds_(options.hunt.seed),
        findings_({options.out, options.hunt.mutes, options.fail_on, options.max_findings},
                  [this](const Finding& finding) { take(finding); }) {
    if (uses_libfuzzer()) corpus_.emplace(options.hunt.corpus);
    if (uses_libfuzzer() && options.sanitize == Sanitize::NewCoverage) recheck_.emplace(options.hunt);
    for (int job = 0; job < options.jobs; ++job) {
      const std::int64_t share = (options.hunt.runs + job) / options.jobs;
      if (options.hunt.runs > 0 && share == 0) continue;
      workers_.emplace_back().job = job;
      start(workers_.back(), share);
    }
  }

  CampaignResult run() && {
    attempt([&] { search(); });
    tally();
    workers_.clear();
    for (int job = 0; job < options_.jobs; ++job) {
      attempt([&] {
        findings_.give_up(job,
                          interrupted != 0 ? "the campaign was interrupted" : "the campaign has ended early");
      });
    }
    if (corpus_) attempt([&] { corpus_->save(); });
    if (recheck_) attempt([&] { take_crash(recheck_->finish()); });
    if (result_.progress.loops == 0 && result_.findings.empty() && result_.errors.empty())
      fail("the campaign ended before it had checked a single loop");
    const auto fails = [&](const Finding& each) {
      return options_.fail_on.includes(each.verdict, each.kind);
    };
    if (std::ranges::none_of(result_.findings, fails) && result_.errors.empty())
      attempt([&] {
        require_working_target(result_.progress, interrupted != 0 ? Stage::Interrupted : Stage::Ended);
      });
    result_.seconds = stopwatch_.seconds();
    return std::move(result_);
  }

 private:
  bool uses_libfuzzer() const { return options_.generator == CampaignOptions::Generator::LibFuzzer; }
  bool is_past(double grace) const {
    return options_.hunt.seconds > 0 && stopwatch_.seconds() >= options_.hunt.seconds + grace;
  }

  void fail(const std::string& error) { listener_.warning(result_.errors.emplace_back(error)); }
  void attempt(const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& error) {
      fail(error.what());
    }
  }

  void take(const Finding& finding) {
    using enum Finding::Status;
    if (finding.status == Muted) result_.muted.emplace(finding.signature, finding.reason);
    if (finding.status == OfBase) result_.of_base.insert(finding.signature);
    if (finding.status == Filling) result_.filling.push_back(finding.reason);
    if (finding.status == Remark) result_.remarks.insert(finding.reason);
    if (finding.status == Unproved) result_.unproved.insert(finding.reason);
    if (!finding.file.empty() && finding.status != Muted && !finding.is_note())
      listener_.finding(result_.findings.emplace_back(finding));
    if (!finding.former_signature.empty()) listener_.warning(broad_mute_warning(finding));
  }

  void search() {
    const double grace = options_.hunt.steps ? kGraceSecondsForSteps : kGraceSeconds;
    const auto has_time = [&] {
      return !is_past(grace) || std::ranges::any_of(workers_, &Worker::is_shrinking);
    };
    for (double next_save = 0; interrupted == 0 && !findings_.are_enough() && has_time();) {
      advance_recheck();
      if (workers_.empty() && !(recheck_ && recheck_->is_busy())) return;
      listen(250);
      if (corpus_ && stopwatch_.seconds() >= next_save) {
        corpus_->save_in_background();
        next_save = stopwatch_.seconds() + kSecondsBetweenSaves;
      }
      tally();
      if (!listener_.progress(result_)) break;
      require_working_target(result_.progress, Stage::Running);
      require_signs_of_life(kMaxSilentSeconds);
      if (recheck_ && recheck_->busy_seconds() > kMaxSilentSeconds)
        throw std::runtime_error("a loop hangs under the sanitizers");
    }
    listen(0);  // what the workers have sent by now
    // A worker that was stuck for most of the time has not searched.
    if (is_past(grace)) require_signs_of_life(grace + options_.hunt.seconds / 2);
  }

  void advance_recheck() {
    // Until the start is over, the search has the machine to itself.
    if (!recheck_ || is_past(0) || (!workers_.empty() && stopwatch_.seconds() < kRecheckStartSeconds)) return;
    if (!workers_.empty()) searched_until_ = stopwatch_.seconds();
    recheck_->advance(std::max(kRecheckStartSeconds, kRecheckShare * options_.jobs * searched_until_));
  }

  void require_signs_of_life(double limit) const {
    for (const Worker& worker : workers_) {
      const double silent = stopwatch_.seconds() - worker.last_heard;
      if (silent > limit && !worker.is_done)
        throw std::runtime_error(fmt::format("a worker has not answered for {:.0f} s; the seed was {}",
                                             silent, options_.hunt.seed));
    }
  }

  void tally() {
    result_.progress = retired_;
    for (const Worker& worker : workers_) result_.progress.add(worker.progress);
    if (recheck_) result_.sanitized = recheck_->loops_checked();
    if (uses_libfuzzer() && options_.sanitize == Sanitize::All) result_.sanitized = result_.progress.loops;
    if (result_.progress.is_sanitized) result_.sanitized = result_.progress.steps;
    result_.seconds = stopwatch_.seconds();
  }

  void start(Worker& worker, std::int64_t runs) {
    worker.runs = runs;
    worker.started = worker.last_heard = stopwatch_.seconds();
    worker.progress = {};
    worker.is_shrinking = false;
    worker.lines = {};
    Hunt hunt = options_.hunt;
    hunt.role = Hunt::Role::Search;
    hunt.runs = runs;
    hunt.job = worker.job;
    hunt.jobs = options_.jobs;
    if (hunt.seconds > 0) hunt.seconds = std::max(hunt.seconds - worker.started, 1e-3);
    hunt.seed = seeds_.next() % ((1U << 31U) - 1) + 1;  // to libFuzzer, zero means any
    if (!uses_libfuzzer()) {
      worker.process.emplace(rapidcheck_command(hunt, worker.folder.path()));
      return;
    }
    // The folder's own name may be any bytes, and JSON carries only text.
    hunt.corpus = kCorpusLink;
    if (!std::filesystem::is_symlink(worker.folder.path() / kCorpusLink))
      std::filesystem::create_symlink(std::filesystem::absolute(corpus_->folder()),
                                      worker.folder.path() / kCorpusLink);
    Process::Command command = fuzzer_command(
        options_.sanitize == Sanitize::All ? kSanitizedFuzzer : kFastFuzzer, hunt, worker.folder.path());
    command.arguments.insert(command.arguments.end(),
                             {fmt::format("-seed={}", hunt.seed),
                              fmt::format("-max_len={}", hunt.steps ? kMaxStepBytes : kMaxInputBytes),
                              "-exact_artifact_path=crash"});
    worker.process.emplace(command);
  }

  void listen(int milliseconds) {
    std::vector<pollfd> sockets;
    for (const Worker& worker : workers_) sockets.push_back({worker.process->events(), POLLIN, 0});
    sockets.push_back({recheck_ && recheck_->is_busy() ? recheck_->events() : -1, POLLIN, 0});
    if (poll(sockets.data(), sockets.size(), milliseconds) <= 0) return;
    auto socket = sockets.begin();
    for (auto worker = workers_.begin(); worker != workers_.end(); ++socket)
      worker = socket->revents == 0 || receive(*worker) ? std::next(worker) : workers_.erase(worker);
    if (sockets.back().revents != 0) take_crash(recheck_->receive());
  }

  /// Returns whether the worker goes on.
  bool receive(Worker& worker) {
    if (!worker.lines.read_from(worker.process->events())) return replace(worker);
    worker.last_heard = stopwatch_.seconds();
    while (const std::optional<std::string> line = worker.lines.take_line()) {
      Message message = Message::decode(*line);
      if (!message.error.empty()) throw std::runtime_error(message.error);
      if (message.progress.step_forms.empty())
        message.progress.step_forms = std::move(worker.progress.step_forms);
      worker.progress = std::move(message.progress);
      worker.is_done = message.is_last;
      worker.is_shrinking = message.suspect.has_value();
      if (!message.release.empty()) result_.release = message.release;
      if (!std::exchange(has_counted_corpus_, true)) result_.stored = message.stored;
      for (const std::string& problem : message.skipped) {
        const std::string named = (corpus_->folder() / problem.substr(std::strlen(kCorpusLink) + 1)).string();
        if (skipped_.insert(named).second) listener_.warning("skipped " + named);
      }
      for (const KeptLoop& kept : message.kept) {
        if (!kept_.insert(std::hash<std::string>()(kept.loop)).second) continue;
        ++result_.kept;
        corpus_->add(kept);
        if (recheck_) recheck_->add(kept);
      }
      for (Finding& finding : message.found) {
        finding.found_after_seconds += worker.started;
        findings_.add(std::move(finding));
      }
      if (message.suspect) message.suspect->found_after_seconds += worker.started;
      findings_.hold(worker.job, message.suspect);
    }
    return true;
  }

  /// A worker has ended. Unless it was done, another takes over what is left; this returns whether one has.
  bool replace(Worker& worker) {
    const bool ended_well = worker.process->wait();
    const Progress last = std::exchange(worker.progress, {});
    retired_.add(last);
    findings_.give_up(worker.job, "its worker was killed, or has crashed");
    if (worker.is_done && (ended_well || worker.process->was_killed())) return false;
    if (worker.process->was_killed()) {
      worker.fruitless_starts = last.loops > 1 ? 0 : worker.fruitless_starts + 1;
      if (worker.fruitless_starts >= kMaxFruitlessStarts)
        throw std::runtime_error("a worker is killed whenever it starts");
      ++result_.killed_workers;
      listener_.warning(
          fmt::format("a worker was killed by signal {}, perhaps for lack of memory; another takes over",
                      worker.process->ending_signal()));
    } else {
      take_crash(crash_of(worker));
    }
    // The loop that crashed a worker counts, so that a campaign of crashes comes to an end.
    const std::int64_t runs_left = worker.runs - last.loops - (worker.process->was_killed() ? 0 : 1);
    if ((worker.runs > 0 && runs_left <= 0) || is_past(0)) return false;
    start(worker, std::max<std::int64_t>(runs_left, 0));
    return true;
  }

  /// libFuzzer saves the loop that it was running. The sanitizers say better than a signal what is wrong with
  /// it.
  Recheck::Crash crash_of(const Worker& worker) const {
    const std::filesystem::path artifact = worker.folder.path() / "crash";
    std::string text = std::filesystem::exists(artifact) ? read_source(artifact) : "";
    std::filesystem::remove(artifact);
    const Recheck::Crash crash{text.substr(0, text.find('\0')), worker.process->log()};
    // A loop that took too long or too much memory would only do so again.
    const bool has_crashed = std::ranges::count(kLibFuzzerLimitCodes, worker.process->exit_code()) == 0;
    return recheck_ && has_crashed && !crash.loop.empty()
               ? Recheck::run_alone(options_.hunt, crash.loop).value_or(crash)
               : crash;
  }

  void take_crash(const std::optional<Recheck::Crash>& crash) {
    if (!crash) return;
    if (crash->loop.empty() || crash->log.find("SUMMARY: ") == std::string::npos) {
      throw std::runtime_error(fmt::format("a worker died; --seed {} should do it again. Its output was:\n{}",
                                           options_.hunt.seed, crash->log));
    }
    findings_.add_crash(
        crash->loop, crash->log,
        {.found_after_seconds = stopwatch_.seconds(), .found_after_loops = result_.progress.loops});
  }

  static constexpr const char* kCorpusLink = "corpus";

  const CampaignOptions& options_;
  const CampaignListener& listener_;
  generate::Random seeds_;
  Stopwatch stopwatch_;
  CampaignResult result_;
  Findings findings_;
  std::optional<WorkingCorpus> corpus_;
  std::optional<Recheck> recheck_;
  std::list<Worker> workers_;
  Progress retired_;  ///< of the workers that have ended
  double searched_until_ = 0;
  bool has_counted_corpus_ = false;
  std::set<std::string> skipped_;
  std::set<std::size_t> kept_;  ///< hashes, because several workers may keep one loop
};

}  // namespace

CampaignResult run_campaign(const CampaignOptions& options, const CampaignListener& listener) {
  interrupted = 0;
  std::map<int, void (*)(int)> handlers;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    handlers[signal] = std::signal(signal, [](int) { interrupted = 1; });
    if (signal == SIGHUP && handlers[signal] == SIG_IGN) std::signal(signal, SIG_IGN);  // as under nohup
  }
  const Finally restore([&] {
    for (const auto& [signal, handler] : handlers) std::signal(signal, handler);
  });
  return Campaign(options, listener).run();
}

}  // namespace leakloop::fuzz
