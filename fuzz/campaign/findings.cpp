#include "fuzz/campaign/findings.h"

#include "properties/corpus/entry.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"
#include "properties/loop/walk.h"
#include "properties/plumbing/files.h"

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

bool FailOn::includes(Verdict verdict, LeakKind kind) const {
  return kinds.empty() ||
         std::ranges::count(kinds, has_leak_kind(verdict) ? name_of(kind) : name_of(verdict)) > 0;
}

bool FailOn::includes(const Report& report) const {
  const auto is_included = [&](const std::string& signature) {
    LeakKind kind = LeakKind::Unbounded;
    for (const LeakKind each : {LeakKind::Collectable, LeakKind::Regional})
      kind = trimmed(cause_of(signature)).starts_with(name_of(each)) ? each : kind;
    if (check_of(signature) == kWasteCheck) return includes(Verdict::Waste, kind);
    return includes(check_of(signature) == "crash" ? Verdict::Fault : Verdict::Leak, kind);
  };
  return includes(report.verdict, report.leak_kind()) ||
         std::ranges::any_of(report.further_signatures, is_included);
}

Findings::Findings(Options options, Listener listener)
    : options_(std::move(options)), listener_(std::move(listener)), had_folder_(fs::exists(options_.out)) {
  // The folder itself is made only for a finding, but a campaign that could not save one must not begin.
  fs::path existing = fs::absolute(options_.out);
  while (!fs::exists(existing)) existing = existing.parent_path();
  make_folder(existing);
}

/// The name follows from the contents, so no campaign overwrites another's finding.
fs::path Findings::path_for(const Finding& finding) const {
  return options_.out /
         fmt::format("{}_{}.py", file_stem(finding.signature), hash_name(finding.repro).substr(0, 8));
}

std::string Findings::write(const Finding& finding) const {
  const fs::path file = path_for(finding);
  try {
    make_folder(options_.out);
    write_atomically(file, finding.repro);
  } catch (const std::system_error& error) {
    throw std::runtime_error(fmt::format("{}; the finding was:\n{}", error.what(), finding.repro));
  }
  return file;
}

void Findings::hold(int job, const std::optional<Finding>& suspect) {
  Finding& held = suspects_[job];
  if (held.repro == (suspect ? suspect->repro : "")) return;
  const std::string earlier = std::exchange(held, suspect.value_or(Finding())).file;
  if (suspect) {
    // A file that was there before belongs to an earlier campaign, or to another worker.
    const bool is_new = !fs::exists(path_for(held));
    held.file = write(held);
    if (!is_new) held.file.clear();
  }
  if (!earlier.empty() && !files_.contains(earlier)) fs::remove(earlier);
  if (std::error_code is_not_empty; !had_folder_) fs::remove(options_.out, is_not_empty);
}

void Findings::give_up(int job, const std::string& reason) {
  if (Finding suspect = suspects_[job]; !suspect.repro.empty()) {
    if (suspect.status == Finding::Status::Unconfirmed) suspect.reason = reason;
    add(std::move(suspect));
  }
  hold(job, std::nullopt);
}

void Findings::add(Finding finding) {
  using enum Finding::Status;
  if (finding.is_note()) return listener_(finding);
  if (are_enough() || !causes_.emplace(cause_of(finding.signature)).second) return;
  for (const std::string& further : finding.further_signatures) causes_.emplace(cause_of(further));
  const bool is_saved = finding.status == Confirmed || finding.status == Unconfirmed;
  if (const std::optional<std::string> reason = options_.mutes.reason_for(finding.signature);
      reason && is_saved) {
    finding.status = Muted;
    finding.reason = *reason;
  } else if (is_saved) {
    files_.insert(finding.file = write(finding));
    failures_ += options_.fail_on.includes(finding.verdict, finding.kind) ? 1 : 0;
  }
  listener_(finding);
}

void Findings::add_crash(const std::string& loop, const std::string& log, Finding finding) {
  if (loop.starts_with(kStepLine))
    throw std::runtime_error(
        fmt::format("leakloop has crashed on this step:\n{}\nIts output was:\n{}", loop, log));
  const loop::Loop parsed = loop::parse(loop);
  finding.signature = crash_signature(log);
  finding.verdict = Verdict::Fault;
  finding.statements = loop::count_statements(parsed);
  finding.repro = fmt::format("# A crash of the fuzzer; `leakloop-fuzzer FILE` shows it again.\n# {}\n{}",
                              finding.signature, loop::print(parsed));
  add(finding);
  if (files_.contains(path_for(finding))) write_atomically(path_for(finding).replace_extension(".log"), log);
}

}  // namespace leakloop::fuzz
