#include "fuzz/hunt.h"

#include <unistd.h>

#include "properties/corpus/entry.h"
#include "properties/generate/property.h"
#include "properties/generate/random.h"
#include "properties/loop/printer.h"
#include "properties/plumbing/json.h"
#include "properties/plumbing/process.h"

namespace leakloop::fuzz {
namespace {

/// Gradients are checked on one loop in this many.
constexpr int kGradientShare = 8;
/// Failing allocations gets about one part in this many of a campaign's work; and the first few loops of each
/// situation, whatever they cost.
constexpr int kFailureShare = 8;
constexpr int kRareBelow = 2;
constexpr std::int64_t kMaxAllocationsToFail = 64;
constexpr double kProgressSeconds = 0.25;
/// RapidCheck goes through its sizes once in a batch.
constexpr int kBatch = 101;
/// PyTorch takes over twice as long for a loop of full size, so most of its batches are of short ones.
constexpr int kShortSize = 3;
constexpr int kFullSizeShare = 16;

}  // namespace

std::string Hunt::encode() const {
  return dump({{"device", target.engine.device},
               {"defects", target.engine.defects},
               {"growth", growth},
               {"pinned", pinned},
               {"supervised", supervised},
               {"full_budget", full_budget},
               {"python", target.python.value_or("")}});
}

Hunt Hunt::from_environment() {
  const std::string text = environment_variable(kHuntVariable);
  const Json json = text.empty() ? Json::object() : Json::parse(text);
  const std::string python = json.value("python", "");
  return {{{json.value("device", "cpu"), json.value("defects", std::vector<std::string>())},
           python.empty() ? std::nullopt : std::optional(python)},
          json.value("growth", false),
          json.value("pinned", ""),
          json.value("supervised", false),
          json.value("full_budget", false)};
}

std::string Event::encode() const { return dump({loops, raised, seconds, signature, loop}); }

Event Event::decode(std::string_view line) {
  const Json json = Json::parse(line);
  return {json.at(0), json.at(1), json.at(2), json.at(3), json.at(4)};
}

Hunter::Hunter(Hunt hunt) : hunt_(std::move(hunt)), target_(hunt_.open()) {}

Report Hunter::examine(const loop::Program& program, model::Prediction prediction) {
  ++loops_;
  raised_ += static_cast<int>(prediction.trace.error.has_value());
  if (target_->profile().loops_interfere) return examine_and_confirm(program, std::move(prediction));
  const CheckOptions options{.budget = loop::Budget::for_campaigns(), .explain_growth = hunt_.growth};
  Report report = check(program, std::move(prediction), *target_, options);
  if (hunt_.growth) return report;
  if (samples_failures(report))
    check_further(program, *target_, Invariant::AllocationFailure, options, report);
  if (loops_ % kGradientShare == 0 && std::ranges::any_of(report.trace.samples, &Sample::ran_backward))
    check_further(program, *target_, Invariant::Gradients, options, report);
  return report;
}

/// An earlier loop may have damaged the worker, so only what a fresh one shows too is a finding.
Report Hunter::examine_and_confirm(const loop::Program& program, model::Prediction prediction) {
  CheckOptions options{
      .budget = loop::Budget::for_campaigns(), .explain_growth = hunt_.growth, .fresh = false};
  Report report = check(program, std::move(prediction), *target_, options);
  if (!is_new_finding(report)) return report;
  options.fresh = true;
  return check(program, std::move(report.prediction), *target_, options);
}

/// Work is counted in operations rather than seconds, so that a seed always samples the same loops.
bool Hunter::samples_failures(const Report& report) {
  const loop::Usage& usage = report.trace.last;
  const std::int64_t iterations = report.trace.stopped_in + 2;
  const std::int64_t to_fail = 2 * usage.allocations / iterations;
  credit_ += usage.operations;
  if (to_fail > kMaxAllocationsToFail || report.verdict != report.expected) return false;
  const std::bitset<32> situations(report.trace.allocation_situations);
  bool is_rare = false;
  for (std::size_t i = 0; i < situations.size(); ++i) is_rare |= situations[i] && failed_in_[i] < kRareBelow;
  if (credit_ <= 0 && !is_rare) return false;
  for (std::size_t i = 0; i < situations.size(); ++i)
    failed_in_[i] += static_cast<int>(situations[i] && failed_in_[i] < kRareBelow);
  const std::int64_t one_run =
      3 * (usage.operations + report.prediction.trace.last.elements / 100) / iterations;
  credit_ -= kFailureShare * to_fail * one_run;
  return true;
}

Report Hunter::re_examine(const loop::Program& program, const std::string& signature) {
  return check(program, *target_,
               options_for(signature, {.budget = hunt_.budget(),
                                       .explain_growth = check_of(signature) == kGrowthCheck,
                                       .fresh = false}));
}

bool Hunter::is_new_finding(const Report& report) const {
  if (!hunt_.pinned.empty()) return report.signature == hunt_.pinned;
  return (hunt_.growth ? report.verdict == Verdict::Grows : is_bug(report.verdict)) &&
         !announced_.contains(cause_of(report.signature));
}

void Hunter::announce(const std::string& signature, const std::string& loop) {
  announced_.emplace(cause_of(signature));
  unsent_.push_back({loops_, raised_, seconds(), signature, loop});
}

void Hunter::report(bool now) {
  if (!hunt_.supervised || (!now && unsent_.empty() && seconds() < last_sent_ + kProgressSeconds)) return;
  last_sent_ = seconds();
  unsent_.push_back({loops_, raised_, last_sent_});
  std::string lines;
  for (const Event& event : std::exchange(unsent_, {})) lines += event.encode() + "\n";
  for (std::string_view rest = lines; !rest.empty();) {
    const ssize_t count = write(kEventDescriptor, rest.data(), rest.size());
    if (count < 0 && errno != EINTR) _exit(1);  // the driver has gone
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

void hunt_with_rapidcheck(Hunter& hunter, std::uint64_t seed, std::int64_t runs, double seconds) {
  std::int64_t done = 0;
  std::int64_t batches = 0;
  std::string found;
  const Property property = [&](const generate::Specimen& specimen) -> std::optional<std::string> {
    hunter.report();
    done += static_cast<int>(found.empty());
    // RapidCheck's shrinking does not confirm, and so is left out for PyTorch.
    if (!found.empty() && hunter.hunt().target.profile().loops_interfere) return std::nullopt;
    const Report report = found.empty() ? hunter.examine(specimen.program, specimen.prediction)
                                        : hunter.re_examine(specimen.program, found);
    if (!hunter.is_new_finding(report)) return std::nullopt;
    if (found.empty()) found = report.signature;
    return report.signature;
  };
  for (generate::Random seeds(seed);
       (runs <= 0 || done < runs) && (seconds <= 0 || hunter.seconds() < seconds); found.clear()) {
    const int batch = static_cast<int>(runs <= 0 ? kBatch : std::min<std::int64_t>(kBatch, runs - done));
    const bool is_short = hunter.hunt().target.profile().is_slow_to_run && ++batches % kFullSizeShare != 0;
    if (const auto failure = falsify(property, seeds.next(), batch, is_short ? kShortSize : kFullSize))
      hunter.announce(failure->signature, loop::print(failure->loop));
  }
}

}  // namespace leakloop::fuzz
