#include "cli/targets.h"

#include "properties/check/pytorch_rules.h"
#include "steps/waste.h"

namespace leakloop::cli {

Targets::Targets(const Options& options, const std::string& automatic_device)
    : options_(options), loop_options_(options.under_test(automatic_device)), name_(options.target) {
  if (!options.target_file) for_loops();
}

Target& Targets::for_loops() {
  if (!loops_) loops_ = open_target(loop_options_);
  name_ = loops_->name();
  return *loops_;
}

steps::Runner& Targets::for_steps() {
  if (!steps_) steps_.emplace(*options_.step_options());
  name_ = steps_->name();
  return *steps_;
}

Targets::Judged Targets::check(const std::string& text, const std::string& path,
                               const CheckOptions& checking) {
  const std::string framework = framework_of(text);
  if (!framework.empty() && framework != options_.framework())
    throw loop::Refusal({1, 1},
                        fmt::format("this is a closed step for {}, so it needs that --target", framework));
  if (options_.target_file && checking.invariants.has(Invariant::Waste))
    return {steps::check_waste(for_steps(), text, path)};
  if (framework.empty() && options_.has_model_loops()) {
    try {
      loop::Program program = loop::compile_text(text);
      CheckOptions own = checking;
      // Waste does not show in the figures by which the two sets of rules are compared.
      if (!checking.invariants.has(Invariant::Waste)) own.rules = Rules::Engine;
      Report report = checking.rules != own.rules ? check_for_pytorch(program, for_loops(), own)
                                                  : leakloop::check(program, for_loops(), own);
      if (options_.target_file && report.verdict == Verdict::Leak)
        steps::add_evidence(for_steps(), text, report);
      return {std::move(report), std::move(program)};
    } catch (const loop::Refusal&) {
      if (!options_.target_file) throw;
    }
  }
  return {steps::check_script(for_steps(), text, path)};
}

}  // namespace leakloop::cli
