#include "fuzz/campaign/findings.h"

#include "properties/corpus/entry.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"
#include "properties/loop/walk.h"
#include "properties/plumbing/stopwatch.h"

namespace leakloop::fuzz {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

Findings::Findings(Options options, Target* target, Listener listener)
    : options_(std::move(options)), target_(target), listener_(std::move(listener)) {
  // The folder itself is made only for a finding, but a campaign that could not save one must not begin.
  fs::path existing = fs::absolute(options_.out);
  while (!fs::exists(existing)) existing = existing.parent_path();
  make_folder(existing);
}

/// Whether this is to be a finding: the first of its cause, and not muted.
bool Findings::admit(const std::string& signature) {
  if (are_enough() || !causes_.emplace(cause_of(signature)).second) return false;
  const std::optional<std::string> reason = options_.mutes.reason_for(signature);
  if (reason) muted_.emplace(signature, *reason);
  admitted_ += reason ? 0 : 1;
  return !reason;
}

Hunt Findings::hunt_for(const std::string& signature) const {
  return {.target = options_.hunt.target, .growth = options_.hunt.growth, .pinned = signature};
}

fs::path Findings::write(const std::string& signature, const std::string& text) const {
  // The name follows from the contents, so no campaign overwrites another's finding.
  fs::path file = options_.out / fmt::format("{}_{}.py", file_stem(signature), hash_name(text).substr(0, 8));
  try {
    make_folder(options_.out);
    write_atomically(file, text);
  } catch (const std::system_error& error) {
    throw std::runtime_error(fmt::format("{}; the finding was:\n{}", error.what(), text));
  }
  return file;
}

void Findings::add(const FoundLoop& found) {
  if (found.is_of_base) of_base_.insert(found.signature);
  if (found.is_of_base || !admit(found.signature)) return;
  if (found.is_step) {
    return listener_({found.signature,
                      {found.verdict, found.statements, found.loop},
                      write(found.signature, found.loop),
                      found.after_seconds,
                      found.after_loops});
  }
  const Repro repro = unshrunk_repro(found.loop, hunt_for(found.signature), *target_);
  unshrunk_.emplace_back(Finding{found.signature, repro, write(found.signature, repro.text),
                                 found.after_seconds, found.after_loops},
                         found.loop);
}

void Findings::add_crash(FoundLoop found, const std::string& log) {
  found.signature = crash_signature(log);
  if (!admit(found.signature)) return;
  if (found.loop.starts_with(kStepLine))
    throw std::runtime_error(
        fmt::format("leakloop has crashed on this step:\n{}\nIts output was:\n{}", found.loop, log));
  const loop::Loop loop = loop::parse(found.loop);
  const Repro repro{Verdict::Fault, loop::count_statements(loop),
                    fmt::format("# A crash of the fuzzer; `leakloop-fuzzer FILE` shows it again.\n# {}\n{}",
                                found.signature, loop::print(loop))};
  const fs::path file = write(found.signature, repro.text);
  listener_({found.signature, repro, file, found.after_seconds, found.after_loops});
  write_atomically(fs::path(file).replace_extension(".log"), log);
}

Finding Findings::shrink(Finding finding, const std::string& loop, Effort minimiser) const {
  const Stopwatch stopwatch;
  finding.repro = make_repro(loop, hunt_for(finding.signature), *target_, {minimiser});
  const fs::path unshrunk = std::exchange(finding.file, write(finding.signature, finding.repro.text));
  if (finding.file != unshrunk) fs::remove(unshrunk);
  finding.shrink_seconds = stopwatch.seconds();
  return finding;
}

void Findings::advance() {
  if (shrinking_.valid()) {
    if (shrinking_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    Finding finding = std::move(unshrunk_.front().first);
    unshrunk_.pop_front();
    // If shrinking has failed, the finding is announced as it was saved.
    const Finally announce([&] { listener_(finding); });
    finding = shrinking_.get();
  }
  if (!unshrunk_.empty()) {
    shrinking_ = std::async(std::launch::async, &Findings::shrink, this, unshrunk_.front().first,
                            unshrunk_.front().second, options_.minimiser);
  }
}

void Findings::finish(bool in_a_hurry) {
  if (in_a_hurry) options_.minimiser = {};
  while (is_shrinking()) {
    if (shrinking_.valid()) shrinking_.wait();
    advance();
  }
}

}  // namespace leakloop::fuzz
