#include "properties/fixes/fixes.h"

#include "properties/fixes/proposals.h"
#include "properties/fixes/training.h"
#include "properties/loop/printer.h"

namespace leakloop {
namespace {

bool grows_less(const Report& rerun, const Fix& least) {
  return rerun.verdict == Verdict::Grows && rerun.bytes_per_iteration <= least.bytes_per_iteration &&
         rerun.nodes_per_iteration <= least.nodes_per_iteration &&
         rerun.bytes_per_iteration + rerun.nodes_per_iteration <
             least.bytes_per_iteration + least.nodes_per_iteration;
}

}  // namespace

std::optional<Fix> find_fix(const loop::Program& program, const Report& report, Target& target,
                            CheckOptions options) {
  if (!report.growth && (!report.error || report.error->iteration < 1)) return std::nullopt;
  if (program.text.empty()) {
    const loop::Program written = loop::compile_text(loop::print(program.loop));
    options.explain_growth = true;
    return find_fix(written, check(written, target, options), target, options);
  }
  options.explain_growth = false;
  options.invariants = Invariants::standard();
  // The search as a whole may cost about as much as one long check.
  std::int64_t allowance = options.budget.work / 4;
  options.budget.iterations = std::min(options.budget.iterations, 1000 + 8 * report.trace.stopped_in);

  const Editor editor(program.text);
  const Training training(program, report);
  const auto gradients = !training.has_gradients() ? Fix::Gradients::None
                                                   : (training.compares_values() ? Fix::Gradients::SameValues
                                                                                 : Fix::Gradients::SameGraph);
  Proposal best;
  Fix least{"", Verdict::Grows, report.bytes_per_iteration, report.nodes_per_iteration};
  for (Proposal& proposal :
       propose_fixes(program, report, carried_tensors(program, report, options.budget))) {
    if (allowance <= 0) break;
    if (proposal.discards_results && best.edits.size() == 1 && best.edits[0].end <= proposal.edits[0].begin) {
      proposal.change = fmt::format("{}, and {}", best.change, proposal.change);
      proposal.edits.insert(proposal.edits.begin(), best.edits[0]);
    }
    try {
      const loop::Program changed = loop::compile_text(editor.apply(proposal.edits));
      const Report rerun = check(changed, target, options);
      allowance -= rerun.trace.last.operations + rerun.prediction.trace.last.operations;
      if ((rerun.verdict != Verdict::Steady && !grows_less(rerun, least)) || !training.is_kept_by(changed))
        continue;
      least = {proposal.change,
               rerun.verdict,
               rerun.bytes_per_iteration,
               rerun.nodes_per_iteration,
               editor.hunks(proposal.edits),
               gradients};
      if (rerun.verdict == Verdict::Steady) break;
      best = std::move(proposal);
    } catch (const loop::Refusal&) {  // NOLINT(bugprone-empty-catch): the change does not apply here
    }
  }
  return least.change.empty() ? std::nullopt : std::optional(least);
}

}  // namespace leakloop
