#include "steps/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "properties/trace/cause.h"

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
/// A campaign around an example has only a few seconds in all.
constexpr Allowance kLongAllowanceWithOperands{8192, 1'000'000, 1};
/// With an operand that grows, each call costs more than the last. So the calls are multiplied by at most
/// this at a time, up to a number that fills the usual caches of a few thousand entries.
constexpr std::int64_t kMaxLengthening = 4, kMaxCallsWithGrowth = 4096;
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
    const auto may_be_own = [](const evidence::Leak& leak) {
      return leak.is_in_own_code || leak.keeps_tensor;
    };
    if (brief.has_growing_operand && !diagnosis_.leaks.empty() &&
        std::ranges::none_of(diagnosis_.leaks, may_be_own)) {
      // Such a cache has thousands of entries, and takes longer to fill than a campaign has.
      diagnosis_.result = Result::Filling;
      diagnosis_.remark =
          fmt::format("{} keeps native memory for each new size, as for a kernel; its bound was not measured",
                      runner_.target().title);
    } else if (longest == Length::Brief) {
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
    if (kind == References)
      diagnosis_.leaks = {evidence::lost_reference_to(diagnosis_.outcome.referenced)};
    else if (!scanned.scan.is_null())
      diagnosis_.leaks = find_leaks(scanned.scan, remains, runner_.rules(), runner_.symbols());
  }

  void look_longer(const Outcome& brief, Length length) {
    Runner::Script longer = lengthened(runner_.target(), script_, length, brief);
    while (longer.has_growing_operand()) {
      const Outcome outcome = runner_.run(longer);
      if (!failure_of(outcome).empty() || !matching(outcome, diagnosis_.symptom)) break;
      const int calls = longer.calls;
      longer = lengthened(runner_.target(), longer, length, outcome);
      if (longer.calls < kMaxLengthening * calls || longer.calls * longer.runs >= kMaxCallsWithGrowth) break;
    }
    longer.records_midway = longer.waits_for_threads = true;
    const Outcome lasting = scan(longer, Scan::Holders);
    std::string failure = failure_of(lasting);
    // A leak that goes on while the step raises is on the path of that error.
    if (failure.empty() && begins_to_raise(lasting) && !matching(lasting, diagnosis_.symptom))
      failure = "it has raised " + lasting.last_caught;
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
    for (evidence::Leak& leak : leaks) {
      if (longer.has_growing_operand() && leak.evidence.ownership == Ownership::Held)
        leak.evidence.advice = advice_for("unbounded_cache", leak.evidence.holder);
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
  Allowance allowance = target.is_built_in ? kLongAllowanceOfBuiltIn : kLongAllowance;
  if (target.has_own_operands()) allowance = kLongAllowanceWithOperands;
  if (length == Length::Medium) allowance = kMediumAllowance;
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
  if (script.has_growing_operand()) {
    calls = std::min({calls, kMaxLengthening * known.calls(), kMaxCallsWithGrowth});
    limit(allowance.seconds / kMaxLengthening, known.seconds_of_last_run);
  }
  script.calls = std::max(script.calls, static_cast<int>(calls / script.runs));
  return script;
}

Diagnosis describe_fault(Runner& runner, Runner::Script script, const Symptom& fault, Outcome outcome) {
  Diagnosis diagnosis{.result = Result::Confirmed, .symptom = fault, .outcome = std::move(outcome)};
  std::vector<Frame> stack =
      evidence::named_frames(diagnosis.outcome.crash_places, runner.rules(), runner.symbols());
  if (!stack.empty()) diagnosis.leaks = {{{.ownership = Ownership::None, .stack = std::move(stack)}}};
  const bool may_be_overrun = fault.kind == Symptom::Kind::Crash && runner.target().has_native_code;
  if (fault.kind != Symptom::Kind::Overrun && !may_be_overrun) return diagnosis;
  // Recorded runs leave more room behind each block, so there an overrun shows that would otherwise crash.
  script.scan = Scan::Overruns;
  script.runs = 0;
  if (const Json scan = runner.run(script).scan; !scan.is_null()) {
    std::vector<evidence::Leak> overruns =
        find_leaks(scan, evidence::Remains::Overruns, runner.rules(), runner.symbols());
    if (!overruns.empty())
      diagnosis = {Result::Confirmed, {Symptom::Kind::Overrun}, {}, std::move(overruns), "",
                   diagnosis.outcome};
  }
  return diagnosis;
}

Diagnosis diagnose(Runner& runner, const Runner::Script& script, const Symptom& symptom, Length longest,
                   const IsKnown& is_known) {
  if (symptom.is_leak()) return Diagnoser(runner, script, symptom).of_leak(longest, is_known);
  Outcome outcome = runner.run(script);
  if (!shows(outcome, symptom))
    return {.result = Result::Acquitted, .symptom = symptom, .outcome = std::move(outcome)};
  return describe_fault(runner, script, symptom, std::move(outcome));
}

}  // namespace leakloop::steps
