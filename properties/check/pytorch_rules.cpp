#include "properties/check/pytorch_rules.h"

namespace leakloop {
namespace {

bool run_alike(const Trace& first, const Trace& second) {
  return first.error.has_value() == second.error.has_value() &&
         std::ranges::equal(first.samples, second.samples, {}, &Sample::live, &Sample::live) &&
         std::ranges::equal(first.iterations, second.iterations, {}, &loop::Usage::live, &loop::Usage::live);
}

void blame_pytorch(Report& report, GrowthExplanation& growth) {
  growth.is_pytorchs = true;
  growth.id = Cause::SavedTensorChanged;
  growth.cause = report.message = wording_of(growth.id);
  if (growth.changing_line > 0) report.line = growth.line = growth.changing_line;
  report.signature = fmt::format("{}: {}", kGrowthCheck, stored_text(growth.id));
}

}  // namespace

Report check_for_pytorch(const loop::Program& program, Target& engine, const CheckOptions& options) {
  Report ours = check(program, engine, options);
  if (is_bug(ours.verdict) || ours.verdict == Verdict::Undecided) return ours;
  model::Prediction prediction = model::predict(program, options.budget, {}, Rules::PyTorch);
  if (expectation(prediction) == ours.verdict && run_alike(prediction.trace, ours.prediction.trace)) {
    ours.prediction.rules = Rules::PyTorch;
    return ours;
  }
  Report theirs = check(program, std::move(prediction), engine,
                        {.budget = options.budget, .explain_growth = options.explain_growth});
  if (!theirs.growth) return theirs;
  const bool grows_more = theirs.bytes_per_iteration > ours.bytes_per_iteration ||
                          theirs.nodes_per_iteration > ours.nodes_per_iteration;
  // A hook that closes a cycle through a sibling is the loop's own doing.
  const bool is_own = theirs.growth->changing_line == 0 && theirs.growth->id == Cause::CycleThroughHook;
  if (!is_own && (ours.verdict != Verdict::Grows || (grows_more && theirs.growth->changing_line > 0)))
    blame_pytorch(theirs, *theirs.growth);
  return theirs;
}

}  // namespace leakloop
