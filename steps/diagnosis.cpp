#include "steps/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace leakloop::steps {
namespace {

using Result = Diagnosis::Result;
using Scan = Runner::Scan;

struct Allowance {
  std::int64_t calls, allocations;
  double seconds;
};
constexpr Allowance kMediumAllowance{512, 1'000'000, 2}, kLongAllowance{65'536, 4'000'000, 6};
/// A framework's own campaign has many real leaks to confirm, and its steps give its caches few keys.
constexpr Allowance kLongAllowanceOfBuiltIn{65'536, 1'000'000, 2};
/// No length lets a leak take more than this, so that it does not end the process that measures it.
constexpr std::int64_t kMaxLeakedBytes = 256 << 20, kMaxLeakedDescriptors = 512;
/// A buffer that grows may be copied in every call, which takes ever longer.
constexpr std::int64_t kMaxBufferBytes = 2 << 20;

/// Why the outcome cannot be judged, if it cannot.
std::string failure_of(const Outcome& outcome) {
  if (!outcome.crash.empty()) return "its process has ended with " + outcome.crash;
  if (!outcome.error.empty()) return "it has raised " + outcome.error;
  if (!outcome.unmeasured.empty()) return "leakloop's own measuring has failed: " + outcome.unmeasured;
  return outcome.is_conclusive ? "" : "it has left its loop early";
}

/// A step that catches its errors seems to stop leaking once it has used a resource up.
bool begins_to_raise(const Outcome& outcome) {
  const Remainder& first = outcome.runs.front();
  const Remainder& last = outcome.runs.back();
  return last.caught >= last.calls && last.caught / last.calls > first.caught / first.calls;
}

/// The leak that is the suspected one, though a longer look may tell tensors from other blocks differently.
std::optional<Symptom> matching(const Outcome& outcome, const Symptom& suspected) {
  for (const Symptom& symptom : symptoms_of(outcome)) {
    if (symptom.is_leak() && symptom.is_garbage() == suspected.is_garbage()) return symptom;
  }
  return std::nullopt;
}

/// How many calls a recorded run needs in order to see a leak that only some calls have.
int calls_to_witness(const Outcome& outcome) {
  constexpr std::int64_t kWantedBlocks = 3, kMaxCalls = 256;
  std::int64_t calls = 0, blocks = 0;
  for (const Remainder& run : std::span(outcome.runs).subspan(outcome.runs.size() / 4)) {
    calls += run.calls;
    blocks += run.blocks;
  }
  if (blocks <= 0 || 10 * blocks >= 9 * calls) return 1;
  return static_cast<int>(std::min(kWantedBlocks * calls / blocks, kMaxCalls));
}

class Diagnoser {
 public:
  Diagnoser(Runner& runner, const Runner::Script& script, const Symptom& symptom)
      : runner_(runner), script_(script), diagnosis_{.symptom = symptom} {}

  Diagnosis of_fault() && {
    diagnosis_.outcome = runner_.run(script_);
    diagnosis_.result = shows(diagnosis_.outcome, diagnosis_.symptom) ? Result::Confirmed : Result::Acquitted;
    return std::move(diagnosis_);
  }

  Diagnosis of_leak(Length longest, const IsKnown& is_known) && {
    const Symptom suspected = diagnosis_.symptom;
    const Outcome brief = scan(script_, suspected.is_garbage() ? Scan::Garbage : Scan::Survivors);
    diagnosis_.outcome = brief;
    diagnosis_.remark = failure_of(brief);
    if (!diagnosis_.remark.empty()) return std::move(diagnosis_);
    diagnosis_.result = Result::Acquitted;
    if (judge(brief)) explain(brief);
    // Nothing can free a cycle, however long the loop runs.
    const auto is_proved_cycle = [](const evidence::Leak& leak) {
      return leak.evidence.ownership == Ownership::Cycle && !leak.is_vague;
    };
    if (suspected.is_garbage() || (is_known && !diagnosis_.leaks.empty() && is_known(diagnosis_)))
      return std::move(diagnosis_);
    if (longest == Length::Brief) {
      std::erase_if(diagnosis_.leaks, std::not_fn(is_proved_cycle));
    } else if (diagnosis_.leaks.empty() || !std::ranges::all_of(diagnosis_.leaks, is_proved_cycle)) {
      look_longer(brief, longest);
    }
    return std::move(diagnosis_);
  }

 private:
  /// Reading a damaged heap may crash. The leak is then judged without evidence.
  Outcome scan(Runner::Script script, Scan purpose, int recorded_calls = 0) {
    script.scan = purpose;
    script.recorded_calls = std::max(script_.calls, recorded_calls);
    Outcome outcome = runner_.run(script);
    if (outcome.unmeasured.empty()) return outcome;
    script.scan = Scan::None;
    return runner_.run(script);
  }

  bool judge(const Outcome& outcome) {
    const std::optional<Symptom> symptom = matching(outcome, diagnosis_.symptom);
    if (symptom) diagnosis_ = {Result::Confirmed, *symptom, kind_of(*symptom, outcome), {}, "", outcome};
    return symptom.has_value();
  }

  void explain(const Outcome& scanned) {
    using enum Symptom::Kind;
    using evidence::Remains;
    const Symptom::Kind kind = diagnosis_.symptom.kind;
    Remains remains = has_growing_buffer(diagnosis_.outcome) ? Remains::Buffer : Remains::Blocks;
    if (diagnosis_.symptom.is_garbage())
      remains = kind == Garbage ? Remains::TensorGarbage : Remains::Garbage;
    if (kind == Descriptors) remains = Remains::Descriptors;
    diagnosis_.leaks.clear();
    if (!scanned.scan.is_null())
      diagnosis_.leaks = find_leaks(scanned.scan, remains, runner_.rules(), runner_.symbols());
  }

  void look_longer(const Outcome& brief, Length length) {
    Runner::Script longer = lengthened(runner_.target(), script_, length, brief);
    longer.records_midway = longer.waits_for_threads = true;
    const Outcome lasting = scan(longer, Scan::Holders);
    std::string failure = failure_of(lasting);
    if (failure.empty() && begins_to_raise(lasting)) failure = "it has raised " + lasting.last_caught;
    if (!failure.empty()) {
      // What was seen to grow until the process could not go on is a leak.
      diagnosis_.remark = "after more calls, " + failure;
      if (diagnosis_.result != Result::Confirmed) diagnosis_.result = Result::Failed;
      if (diagnosis_.result == Result::Confirmed) explain(scan(script_, purpose()));
      return;
    }
    if (!judge(lasting)) {
      diagnosis_ = {Result::Acquitted, diagnosis_.symptom, {}, {}, "", lasting};
      return;
    }
    // A buffer of the middle runs has been replaced by the end, so the last runs must be recorded instead.
    longer.records_midway = purpose() == Scan::Holders;
    const int needed = longer.records_midway ? calls_to_witness(lasting) : 0;
    explain(longer.records_midway && needed <= script_.calls ? lasting : scan(longer, purpose(), needed));

    std::vector<evidence::Leak>& leaks = diagnosis_.leaks;
    const auto has_bound = [](const evidence::Leak& leak) { return leak.capacity > 0; };
    if (!leaks.empty() && std::ranges::all_of(leaks, has_bound)) {
      diagnosis_.result = Result::Filling;
      diagnosis_.remark =
          fmt::format("the cache {} is still filling after {} calls; it has room for {} entries",
                      leaks[0].evidence.holder, lasting.calls(), leaks[0].capacity);
    } else {
      std::erase_if(leaks, has_bound);
    }
  }

  Scan purpose() const {
    if (diagnosis_.symptom.kind == Symptom::Kind::Descriptors) return Scan::Descriptors;
    return has_growing_buffer(diagnosis_.outcome) ? Scan::Buffer : Scan::Holders;
  }

  Runner& runner_;
  const Runner::Script& script_;
  Diagnosis diagnosis_;
};

}  // namespace

Runner::Script lengthened(const TargetFile& target, Runner::Script script, Length length,
                          const Outcome& known) {
  const Allowance& allowance = length == Length::Medium
                                   ? kMediumAllowance
                                   : (target.is_built_in ? kLongAllowanceOfBuiltIn : kLongAllowance);
  const Remainder& last = known.runs.back();
  std::int64_t calls = allowance.calls;
  const auto limit = [&](double allowed, double of_last_run) {
    if (of_last_run > 0)
      calls = std::min(calls, static_cast<std::int64_t>(std::min(allowed / of_last_run * last.calls, 1e9)));
  };
  limit(allowance.allocations, last.allocations);
  limit(allowance.seconds, known.seconds_of_last_run);
  limit(last.blocks > 0 ? kMaxLeakedBytes : kMaxBufferBytes, std::max(last.heap_bytes, last.tensor_bytes));
  limit(kMaxLeakedBytes * script.runs, last.garbage_bytes);
  limit(kMaxLeakedDescriptors, last.descriptors);
  script.calls = std::max(script.calls, static_cast<int>(calls / script.runs));
  return script;
}

Diagnosis diagnose(Runner& runner, const Runner::Script& script, const Symptom& symptom, Length longest,
                   const IsKnown& is_known) {
  Diagnoser diagnoser(runner, script, symptom);
  return symptom.is_leak() ? std::move(diagnoser).of_leak(longest, is_known)
                           : std::move(diagnoser).of_fault();
}

}  // namespace leakloop::steps
