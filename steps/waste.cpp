#include "steps/waste.h"

#include <algorithm>
#include <bit>

#include "steps/blame.h"
#include "steps/printer.h"
#include "steps/script.h"

namespace leakloop::steps {
namespace {

constexpr double kMaxSecondsToShrinkWaste = 15;

/// Only a proof tells that a suspect is needed for a second derivative.
const Waste* find_waste(const Outcome& outcome, const Waste& wanted) {
  const auto found = std::ranges::find_if(outcome.waste, [&](const Waste& each) {
    return each.is_failure() ? each.cause() == wanted.cause()
                             : each.node == wanted.node && each.tensor == wanted.tensor;
  });
  return found != outcome.waste.end() ? &*found : nullptr;
}

Test suspects_waste(Runner& runner, const Waste& waste) {
  return [&runner, waste, stopwatch = Stopwatch()](const Step& candidate) {
    return stopwatch.seconds() < kMaxSecondsToShrinkWaste &&
           find_waste(runner.screen(candidate), waste) != nullptr;
  };
}

/// A built-in target defines Functions in order to test its framework, which is not to blame for them.
bool is_of_test_code(const TargetFile& target, const Waste& waste) {
  return std::ranges::any_of(target.setups, [&](const Setup& setup) {
    return (target.is_built_in || !setup.is_own) && !setup.name.empty() &&
           waste.node == setup.name + "Backward";
  });
}

/// Why the process of a proof has given none. It is empty if it has come to its end.
std::string obstacle_in(const Outcome& proof) {
  return !proof.crash.empty() ? proof.crash : (!proof.unmeasured.empty() ? proof.unmeasured : proof.error);
}

Finding finding_of(Runner& runner, const Waste& waste, const std::string& script, int statements,
                   std::vector<std::string> trigger = {}) {
  Finding finding{.signature = waste.signature(),
                  .verdict = Verdict::Waste,
                  .waste = waste,
                  .trigger = std::move(trigger),
                  .statements = statements};
  finding.set_repro(header_for(runner), script);
  return finding;
}

}  // namespace

void WasteTriage::examine(const Step& step, const Outcome& outcome) {
  const TargetFile& target = runner_.target();
  FormSet own = forms_of(step);
  std::erase_if(own, [&](int form) { return !target.extends || !target.forms[form].is_own; });
  for (const Waste& suspect : outcome.waste) {
    const std::string signature = suspect.signature();
    if (concluded_.contains(signature) || is_of_test_code(target, suspect)) continue;
    // A suspect that was acquitted gets another look at ever longer intervals.
    if (!std::has_single_bit(++hit_counts_[{signature, suspect.requires_grad, own}])) continue;
    const std::optional<Finding> finding = judge(step, suspect);
    if (finding && !finding->is_note()) concluded_.insert(signature);
    listener_.concluded(finding ? std::vector{*finding} : std::vector<Finding>());
  }
}

const Outcome& WasteTriage::proof_of(const std::string& script) {
  if (last_proof_.first != script) last_proof_ = {script, runner_.prove_waste({script})};
  return last_proof_.second;
}

std::optional<Finding> WasteTriage::judge(const Step& step, const Waste& suspect) {
  const TargetFile& target = runner_.target();
  const std::string signature = suspect.signature();
  if (const std::optional<std::string> reason = mutes_.reason_for(signature))
    return Finding{.status = Finding::Status::Muted, .signature = signature, .reason = *reason};
  const auto unproved = [&](const std::string& why) {
    return Finding{.status = Finding::Status::Unproved,
                   .signature = signature,
                   .verdict = Verdict::Waste,
                   .reason = fmt::format("it is neither proved nor ruled out that {}, because {}",
                                         suspect.cause(), why)};
  };
  Finding pending = unproved("leakloop was stopped");
  pending.set_repro(header_for(runner_), print_repro(target, step));
  listener_.suspected(pending);

  const Test holds = suspects_waste(runner_, suspect);
  const Step smallest = without_needless_guards(shrink(target, step, holds), holds);
  if (target.extends && !target.is_built_in &&
      Blame(target, {smallest, {}, suspects_waste(runner_, suspect)}).needs_no_own_form())
    return Finding{.status = Finding::Status::OfBase, .signature = signature};
  const std::string script = print_repro(target, smallest);
  const Outcome& proof = proof_of(script);
  if (!obstacle_in(proof).empty()) return unproved("its proof has met " + obstacle_in(proof));
  const Waste* proved = find_waste(proof, suspect);
  if (proved == nullptr) return std::nullopt;
  if (!proved->is_failure())
    return Finding{
        .status = Finding::Status::Remark, .signature = proved->signature(), .reason = proved->cause()};
  return finding_of(runner_, *proved, script, count_statements(smallest), differences_in(target, smallest));
}

Report check_waste(Runner& runner, const std::string& text, const std::filesystem::path& path) {
  Outcome proof = runner.prove_waste(script_of(text, path));
  if (proof.is_not_python) throw loop::Refusal({proof.line, 1}, proof.error);
  Report report{.expected = Verdict::Steady};
  const std::string recorded = records_waste(text) ? read_header(text).value_or(Header()).signature : "";
  if (const auto same = std::ranges::find(proof.waste, recorded, &Waste::signature);
      same != proof.waste.end())
    std::rotate(proof.waste.begin(), same, same + 1);
  for (const Waste& waste : proof.waste) {
    if (!waste.is_failure()) {
      report.remarks.push_back(waste.cause());
    } else if (report.waste) {
      report.further_signatures.push_back(waste.signature());
    } else {
      report.verdict = Verdict::Waste;
      report.signature = waste.signature();
      report.message = waste.cause();
      report.waste = waste;
    }
  }
  if (report.waste) return report;
  if (proof.has_loop && proof.passes == 0)
    report.message = "the step runs no backward pass, so no gradient is wanted";
  if (proof.unjudged_tensors > 0) {
    report.message = fmt::format("{} of the step's {} saved tensors could not be judged",
                                 proof.unjudged_tensors, proof.saved_tensors);
  }
  if (!proof.crash.empty()) proof.unmeasured = proof.crash;
  proof.is_conclusive = proof.has_loop;
  describe_run_without_bug(proof, report);
  report.has_no_waste = report.verdict == Verdict::Steady;
  return report;
}

Finding shrink_waste(Runner& runner, const std::string& text, const std::filesystem::path& path,
                     const Report& report) {
  const Waste& waste = report.waste.value();  // NOLINT(bugprone-unchecked-optional-access): callers see to it
  const TargetFile& target = runner.target();
  Runner::Script script = script_of(text, path);
  Waste proved = waste;
  const auto proves = [&](const std::string& candidate) {
    const Outcome proof = runner.prove_waste({candidate, script.path});
    const Waste* found = proof.error.empty() ? find_waste(proof, waste) : nullptr;
    if (found != nullptr && found->is_failure()) proved = *found;
    return found != nullptr && found->is_failure();
  };
  runner.hunts_waste = true;
  if (const std::optional<Step> step = step_in(runner, text)) {
    const Test holds = suspects_waste(runner, waste);
    const Step smallest = without_needless_guards(shrink(target, *step, holds), holds);
    if (const std::string repro = print_repro(target, smallest); proves(repro))
      return finding_of(runner, proved, repro, count_statements(smallest), differences_in(target, smallest));
  }
  const std::string smallest = shrink_lines(script.text, proves);
  return finding_of(runner, proved, smallest, count_simple_lines(smallest));
}

}  // namespace leakloop::steps
