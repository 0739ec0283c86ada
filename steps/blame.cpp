#include "steps/blame.h"

#include <algorithm>

namespace leakloop::steps {
namespace {

/// The step with a basic op of the base target in place of each of the file's own forms.
Step with_plain_op(const TargetFile& target, Step step, int op) {
  if (step.region && target.forms[step.region->form].is_own) step.region.reset();
  for (std::size_t index = places(step).size(); index-- > 0;) {
    const Place place = places(step)[index];
    const Form& form = target.forms[place->form];
    if (!form.is_own) continue;
    if (form.step.blocks() > 0) {
      place.unwrap();
    } else if (!form.operands.empty()) {
      // It makes its own operands, so the plain op needs one too.
      Statement plain = plain_statement(target, op);
      plain.out = place->out;
      plain.is_caught = place->is_caught;
      Statement operand = plain_statement(target, 0);
      place.replace(form.step.has(Piece::Kind::First, place->choices) ? Block{plain} : Block{operand, plain});
    } else {
      change_form(target, *place, form.step.may_have(Piece::Kind::First) ? op : 0);
    }
  }
  repair(target, step);
  return step;
}

bool persists_with_plain_op(const TargetFile& target, const Suspect& suspect) {
  for (int number = 0; number < std::ssize(target.forms); ++number) {
    const Form& form = target.forms[number];
    const bool is_plain_op = form.is_basic && !form.is_own && form.why_skipped.empty() && form.uses.empty() &&
                             form.step.may_have(Piece::Kind::First) && form.step.may_have(Piece::Kind::Out);
    if (is_plain_op && suspect.holds(with_plain_op(target, suspect.step, number))) return true;
  }
  return false;
}

}  // namespace

Blame::Blame(const TargetFile& target, const Suspect& suspect)
    : target_(target),
      step_(suspect.step),
      has_own_form_(
          std::ranges::any_of(forms_of(step_), [&](int form) { return target.forms[form].is_own; })),
      needs_no_own_form_(!has_own_form_ || persists_with_plain_op(target, suspect)) {}

bool Blame::is_of_base(const Diagnosis& diagnosis, const std::string& signature) const {
  const evidence::Site site = diagnosis.leaks.empty() ? evidence::Site() : diagnosis.leaks[0].site;
  if (has_own_form_ && !site.own.empty() && site.own == site.innermost) return false;
  // Python cannot crash a framework, nor fail its assertions, however odd its operands are.
  const bool is_fault_of_base =
      !diagnosis.symptom.is_leak() && !trigger_of(step_).empty() &&
      (!target_.has_native_code || diagnosis.symptom.kind == Symptom::Kind::Assertion);
  // The base keeps a kernel or a plan for each size, and its bound may lie beyond the measuring.
  const bool is_cache_of_base =
      has_growing_operand(step_) && !diagnosis.leaks.empty() && !diagnosis.leaks[0].is_in_own_code;
  if (is_fault_of_base || (is_cache_of_base && diagnosis.symptom.is_leak())) return true;
  // What the base's region keeps until it ends, it would keep of any op that does the same.
  const bool is_in_base_region =
      diagnosis.kind == LeakKind::Regional && step_.region && !target_.forms[step_.region->form].is_own;
  // A framework makes small garbage all the time, whoever calls it.
  const bool is_small_garbage = diagnosis.symptom.kind == Symptom::Kind::OtherGarbage &&
                                (diagnosis.leaks.empty() || !site.innermost.empty());
  return needs_no_own_form_ || is_in_base_region || is_small_garbage ||
         target_.known_of_base.reason_for(signature);
}

std::vector<Finding> Blame::take_findings_of_base(Diagnosis& diagnosis) const {
  std::vector<Finding> findings;
  const auto take = [&](std::vector<evidence::Leak> leaks) {
    const Diagnosis alone{.symptom = diagnosis.symptom, .kind = diagnosis.kind, .leaks = std::move(leaks)};
    const std::string signature =
        causes_of(target_, alone, signature_forms(target_, step_), Naming::AsOfFramework)[0].signature;
    const bool is_taken = is_of_base(alone, signature);
    if (is_taken) findings.push_back({Finding::Status::OfBase, signature});
    return is_taken;
  };
  if (diagnosis.leaks.empty()) take({});
  std::erase_if(diagnosis.leaks, [&](const evidence::Leak& leak) { return take({leak}); });
  if (!findings.empty() && diagnosis.leaks.empty()) diagnosis.result = Diagnosis::Result::Acquitted;
  return findings;
}

}  // namespace leakloop::steps
