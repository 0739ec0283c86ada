#include "properties/check/outside.h"

namespace leakloop {
namespace {

/// In cycles of the model. A target may settle later than the model, so it is watched for longer before it is
/// blamed; and longer still in the fresh process that confirms a finding.
constexpr int kWindow = 2;
constexpr int kConfirmingWindow = 16;
constexpr int kMaxExtraIterations = 600;

/// Whether bytes or nodes rose through each of the last few windows.
bool rises(const Trace& trace, int window, int windows) {
  const auto count = static_cast<int>(trace.iterations.size());
  if (trace.error || count <= window * windows) return false;
  return std::ranges::any_of(std::array{&Figures::bytes, &Figures::nodes}, [&](auto figure) {
    for (int end = count - 1; end >= count - window * windows; end -= window) {
      if (trace.iterations[end].live.*figure <= trace.iterations[end - window].live.*figure) return false;
    }
    return true;
  });
}

/// Whether a collection took back at least what the last `window` iterations added.
bool is_collectable(const Trace& trace, int window) {
  return !trace.collected.exceeds(trace.iterations[trace.iterations.size() - 1 - window].live);
}

/// The least that can show a campaign a bug: one cycle after the model has settled. A loop that grows by its
/// own fault can only crash.
Plan screening(Plan plan, const model::Course& course) {
  const bool is_steady = course.growth == model::Course::Growth::None;
  plan.iterations =
      std::min(plan.iterations, is_steady ? course.settled + course.cycle + 1 : course.cycle + 1);
  plan.measured_from = is_steady ? plan.iterations - 1 - course.cycle : plan.iterations;
  return plan;
}

void blame_target(Report& report) {
  const Blame blame = report.trace.blame.value_or(Blame{stored_text(Cause::Unknown)});
  report.verdict = Verdict::Leak;
  const auto signature_of = [&](const Blame& each) {
    return fmt::format("{}: {}{}", name_of(Invariant::SteadyState), report.collectable ? "garbage in " : "",
                       each.cause);
  };
  report.signature = signature_of(blame);
  for (const Blame& other : report.trace.further_blames)
    report.further_signatures.push_back(signature_of(other));
  report.message =
      fmt::format("the loop should be steady, but memory piles up in {}, which {}", blame.cause,
                  report.collectable ? "only Python's collector frees" : "Python's collector does not free");
  report.holder = blame.holder;
  report.chain = blame.chain;
}

}  // namespace

void judge_from_outside(const loop::Program& program, Target& target, Plan plan, Report& report) {
  const std::optional<model::Course>& course = report.prediction.course;
  const int cycle = course ? course->cycle : 1;
  Trace& trace = report.trace = target.run(program, plan.fresh || !course ? plan : screening(plan, *course));
  const bool as_expected = report.expected == Verdict::Steady
                               ? !rises(trace, cycle, 1)
                               : report.expected != Verdict::Error && !plan.fresh;
  bool grows = report.expected == Verdict::Grows;
  if (!trace.error && !trace.exhausted && !as_expected && report.expected != Verdict::Undecided) {
    const int cycles = plan.fresh && !grows ? kConfirmingWindow : kWindow;
    const int window = cycle * std::clamp(kMaxExtraIterations / (2 * cycle), 1, cycles);
    plan.iterations += 2 * window;
    plan.draw_heap_at = Plan::kEnd;
    trace = target.run(program, plan);
    grows = rises(trace, window, 2);
    report.collectable = grows && is_collectable(trace, window);
  }

  if (trace.crash) {
    report.verdict = Verdict::Fault;
    report.signature = "crash: " + *trace.crash;
    report.message = *trace.crash;
    if (trace.error && trace.error->line > 0) report.line = trace.error->line;
  } else if (trace.error) {
    report.verdict = Verdict::Error;
    report.error = trace.error;
  } else if (report.expected == Verdict::Undecided || trace.exhausted) {
    report.verdict = Verdict::Undecided;
  } else if (grows && report.expected == Verdict::Steady) {
    blame_target(report);
  } else {
    // Hooks cannot be counted from outside, so the model's word stands for them.
    const auto& model = report.prediction.trace.iterations;
    const bool adds_hooks = course && model.back().live.hooks > model[model.size() - 1 - cycle].live.hooks;
    report.verdict = grows || adds_hooks ? Verdict::Grows : Verdict::Steady;
  }
}

}  // namespace leakloop
