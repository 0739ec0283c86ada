#include "properties/check/check.h"

#include "properties/check/outside.h"
#include "properties/explain/ownership.h"

namespace leakloop {
namespace {

/// Without a verdict from the model, a leak can still be found, and shows early.
constexpr int kIterationsWhenUndecided = 20;

Plan plan_for(const Report& report, const CheckOptions& options) {
  const Trace& model = report.prediction.trace;
  Plan plan{.iterations = static_cast<int>(model.iterations.size()),
            .budget = options.budget,
            .audit_allocator = options.invariants.has(Invariant::Allocator),
            .fresh = options.fresh,
            .ownership_features = options.ownership_features,
            .rules = report.prediction.rules};
  if (model.error) plan.iterations = model.error->iteration + 1;
  if (report.expected == Verdict::Undecided)
    plan.iterations = std::min(plan.iterations, kIterationsWhenUndecided);
  // A target does the arithmetic of backward, which the model skips.
  plan.budget.work *= 16;
  plan.budget.bytes *= 16;
  plan.budget.nodes *= 2;
  return plan;
}

/// A leak before a fault, and then the earliest.
Breach worst_breach(const Evidence& evidence, const Invariants& wanted) {
  constexpr std::array kChecks{check_no_grad,      check_backward, check_liveness,
                               check_steady_state, check_teardown, check_allocator};
  const auto rank = [](const Violation& violation) {
    return std::pair(!violation.is_leak, violation.moment);
  };
  Breach worst;
  for (std::size_t i = 0; i < kChecks.size(); ++i) {
    Breach breach = wanted.has(static_cast<Invariant>(i)) ? kChecks[i](evidence) : std::nullopt;
    if (breach && (!worst || rank(*breach) < rank(*worst))) worst = std::move(breach);
  }
  return worst;
}

/// The cause, if the two runs first parted in a backward pass. A pass that keeps or frees the wrong things
/// shows at any of the graph's lawful links, and in many ways afterwards, which are all one bug.
std::optional<std::string> fault_of_backward(const Trace& model, const Trace& target) {
  const auto [ours, theirs] =
      std::ranges::mismatch(model.samples, target.samples, [](const Sample& a, const Sample& b) {
        return a.live == b.live && a.recorded == b.recorded && a.stamp.step == b.stamp.step;
      });
  if (ours == model.samples.end() || theirs == target.samples.end() || !ours->ran_backward ||
      !theirs->ran_backward)
    return std::nullopt;
  if (ours->recorded != theirs->recorded) return stored_text(Cause::BackwardRecordsGraph);
  return theirs->live.exceeds(ours->live) ? stored_text(Cause::BackwardKeepsTooMuch)
                                          : stored_text(Cause::BackwardFreesTooMuch);
}

void report_violation(const loop::Program& program, Target& target, Plan plan, const Violation& violation,
                      Report& report) {
  report.verdict = violation.waste ? Verdict::Waste : (violation.is_leak ? Verdict::Leak : Verdict::Fault);
  report.waste = violation.waste;
  report.message = violation.message;
  if (violation.moment < report.trace.samples.size()) {
    const loop::Stamp& stamp = report.trace.samples[violation.moment].stamp;
    report.line = stamp.line;
    report.iteration = stamp.iteration;
    plan.iterations = stamp.iteration + 1;
  }
  std::string cause = violation.cause;
  bool is_pinpointed = report.trace.crash || violation.invariant == Invariant::NoGrad;
  if (cause.empty()) {
    plan.draw_heap_at = violation.moment;
    plan.audit_allocator = false;
    const auto actual = target.run(program, plan).heap;
    const auto expected = model::run_on_model(program, plan).heap;
    Blame blame{stored_text(Cause::Unknown)};
    if (actual && expected)
      blame = violation.is_leak ? blame_excess(*actual, *expected) : blame_excess(*expected, *actual);
    cause = violation.is_leak ? blame.cause : "missing " + blame.cause;
    is_pinpointed = blame.is_unlawful;
    report.holder = std::move(blame.holder);
    report.chain = std::move(blame.chain);
  }
  if (violation.invariant <= Invariant::Teardown && !is_pinpointed)
    cause = fault_of_backward(report.prediction.trace, report.trace).value_or(cause);
  report.signature = fmt::format("{}: {}", name_of(violation.invariant), cause);
}

/// Gives the verdict for a target whose figures must equal the model's.
void judge_from_inside(const loop::Program& program, Target& target, const Plan& plan,
                       const Invariants& wanted, Report& report) {
  report.error = report.prediction.trace.error;
  report.trace = target.run(program, plan);
  Breach breach = worst_breach({report.prediction, report.prediction.trace, report.trace}, wanted);
  if (!breach && plan.audit_allocator)
    breach = check_allocator_under_pressure(program, target, plan, report.trace);
  if (breach) return report_violation(program, target, plan, *breach, report);
  report.verdict = report.trace.exhausted ? Verdict::Undecided : report.expected;
}

void measure(Report& report) {
  const std::vector<loop::Usage>& iterations = report.trace.iterations;
  const std::optional<model::Course>& course = report.prediction.course;
  const int count = static_cast<int>(iterations.size());
  const int cycle = course && course->cycle < count ? course->cycle : 1;
  report.period = course ? course->period : 1;
  report.live_bytes = count == 0 ? report.trace.last.live.bytes : 0;
  Figures rise;
  for (int t = std::max(count - cycle, 0); t < count; ++t) {
    report.live_bytes = std::max(report.live_bytes, iterations[t].live.bytes);
    if (t < cycle) continue;
    const Figures step = iterations[t].live - iterations[t - cycle].live;
    if (!rise.exceeds(step)) rise = step;
  }
  report.bytes_per_iteration = static_cast<double>(rise.bytes) / cycle;
  report.nodes_per_iteration = static_cast<double>(rise.nodes) / cycle;
  report.hooks_per_iteration = static_cast<double>(rise.hooks) / cycle;
}

/// For a verdict that is no bug.
void explain_verdict(const loop::Program& program, const CheckOptions& options, Report& report) {
  const Trace& model = report.prediction.trace;
  if (report.verdict == Verdict::Undecided) {
    report.message = model.exhausted.value_or(report.trace.exhausted.value_or(
        fmt::format("the loop has not settled after {} iterations", model.iterations.size())));
  } else if (report.error) {
    report.message = report.error->message;
    report.line = report.error->line;
  } else if (report.verdict == Verdict::Grows && options.explain_growth && report.prediction.course) {
    const GrowthExplanation& growth = report.growth.emplace(
        explain_growth(program, options.budget, model, *report.prediction.course, report.prediction.rules));
    report.signature = fmt::format("{}: {}", kGrowthCheck, stored_text(growth.id));
    report.message = growth.cause;
    report.holder = growth.holder;
    report.line = growth.line;
    report.chain = growth.chain;
  }
}

}  // namespace

Verdict expectation(const model::Prediction& prediction) {
  if (prediction.trace.error) return Verdict::Error;
  if (!prediction.course) return Verdict::Undecided;
  return prediction.course->growth == model::Course::Growth::None ? Verdict::Steady : Verdict::Grows;
}

Report check(const loop::Program& program, Target& target, const CheckOptions& options) {
  return check(program, model::predict(program, options.budget, {}, options.rules), target, options);
}

Report check(const loop::Program& program, model::Prediction prediction, Target& target,
             const CheckOptions& options) {
  if (options.on_check) options.on_check();
  Report report{.expected = expectation(prediction), .prediction = std::move(prediction)};
  const Trace& model = report.prediction.trace;
  if (!model.exhausted || model.stopped_in >= 0) {  // the set-up is within the budget
    const Plan plan = plan_for(report, options);
    if (target.is_transparent()) {
      judge_from_inside(program, target, plan, options.invariants, report);
    } else {
      judge_from_outside(program, target, plan, report);
    }
  }
  measure(report);
  if (is_bug(report.verdict)) return report;
  explain_verdict(program, options, report);
  for (const Invariant costly : Invariants::kCostly) {
    if (options.invariants.has(costly)) check_further(program, target, costly, options, report);
  }
  return report;
}

void check_further(const loop::Program& program, Target& target, Invariant costly,
                   const CheckOptions& options, Report& report) {
  if (report.verdict == Verdict::Undecided || is_bug(report.verdict) || !target.is_transparent()) return;
  const Plan plan = plan_for(report, options);
  const Breach breach = [&] {
    if (costly == Invariant::Gradients) return check_gradients(program, target, plan);
    if (costly == Invariant::Waste) return check_waste(program, target, plan);
    return check_allocation_failure(program, target, plan, report.trace);
  }();
  if (!breach) return;
  report.holder.reset();
  report.line.reset();
  report.chain.clear();
  report.growth.reset();
  report_violation(program, target, plan, *breach, report);
}

}  // namespace leakloop
