#include "steps/signature.h"

#include <fmt/format.h>

#include <algorithm>

#include "properties/invariants/invariants.h"

namespace leakloop::steps {
namespace {

constexpr std::string_view kBeforeForms = "in ", kBetweenForms = " + ", kBeforeCure = "cured by ";

constexpr std::string_view kOverrun = "crash: a write past the end of a block";

std::string leak_prefix(LeakKind kind, bool is_of_heap = false) {
  return fmt::format("{}: {} {}leak", name_of(Invariant::SteadyState), name_of(kind),
                     is_of_heap ? "heap " : "");
}

/// Without evidence, a leak of tensors is at least told from one of other memory.
std::string prefix_without_evidence(const Symptom& leak, LeakKind kind) {
  return leak_prefix(kind, leak.kind == Symptom::Kind::Heap) + " ";
}

std::string names_of(const TargetFile& target, const FormSet& forms) {
  std::vector<std::string_view> names;
  for (const int form : forms) names.push_back(target.forms[form].name);
  std::ranges::sort(names);
  return names.empty() ? "a script" : fmt::format("{}", fmt::join(names, kBetweenForms));
}

/// A cure that makes other statements raise has only kept the step from happening.
bool is_cured_by(Runner& runner, const Form& cure, const Step& step) {
  // Within a region of the same kind, a cure would only take that region's place.
  if (!cure.why_skipped.empty() || step.region) return false;
  const Outcome plain = runner.screen(step);
  const Outcome cured = runner.screen(step, {.cure = &cure});
  const auto leaks = [](const Outcome& outcome) {
    return std::ranges::any_of(symptoms_of(outcome), &Symptom::is_leak);
  };
  return leaks(plain) && !cured.runs.empty() && cured.error.empty() && !leaks(cured) &&
         std::ranges::equal(plain.statements, cured.statements, {}, &StatementResult::flags,
                            &StatementResult::flags);
}

/// Whether the step has all of the named forms, or differs from them only in basic ones.
bool has_named_forms(const TargetFile& target, const Step& step, std::string_view names) {
  FormSet named;
  while (!names.empty()) {
    const std::size_t end = std::min(names.find(kBetweenForms), names.size());
    const std::optional<int> form = target.find_form(names.substr(0, end));
    if (!form) return false;
    named.insert(*form);
    names.remove_prefix(std::min(end + kBetweenForms.size(), names.size()));
  }
  FormSet present = forms_of(step);
  if (std::ranges::includes(present, named)) return true;
  for (FormSet* forms : {&named, &present})
    std::erase_if(*forms, [&](int form) { return target.forms[form].is_basic; });
  return !named.empty() && named == present;
}

/// What follows the kind of leak in a signature of that kind, whatever its check.
std::optional<std::string_view> after_prefix(std::string_view signature, const Diagnosis& diagnosis) {
  const std::string prefix(cause_of(prefix_without_evidence(diagnosis.symptom, diagnosis.kind)));
  if (!cause_of(signature).starts_with(prefix)) return std::nullopt;
  return cause_of(signature).substr(prefix.size());
}

}  // namespace

FormSet signature_forms(const TargetFile& target, const Step& step) {
  const FormSet all = forms_of(step);
  FormSet telling = all;
  std::erase_if(telling, [&](int number) {
    const Form& form = target.forms[number];
    const bool is_usual_maker =
        !form.makes.empty() && &*std::ranges::find(target.forms, form.makes, &Form::makes) == &form;
    return form.is_basic && (form.is_tensor || is_usual_maker);
  });
  return telling.empty() ? all : telling;
}

std::string signature_by_forms(const TargetFile& target, const Symptom& symptom, LeakKind kind,
                               const FormSet& forms) {
  if (!symptom.text.empty()) return "crash: " + symptom.text;
  if (symptom.kind == Symptom::Kind::Overrun)
    return fmt::format("{} {}{}", kOverrun, kBeforeForms, names_of(target, forms));
  return fmt::format("{}{}{}", symptom.is_leak() ? prefix_without_evidence(symptom, kind) : "crash: a hang ",
                     kBeforeForms, names_of(target, forms));
}

std::vector<Sighting::Cause> causes_of(const TargetFile& target, const Diagnosis& diagnosis,
                                       const FormSet& forms, Naming naming) {
  if (!diagnosis.symptom.is_leak()) {
    Sighting::Cause cause{signature_by_forms(target, diagnosis.symptom, diagnosis.kind, forms)};
    for (const evidence::Leak& fault : diagnosis.leaks) {
      cause.evidence = fault.evidence;
      if (!fault.is_vague && !fault.site.innermost.empty())
        cause.signature = fmt::format("{} from {}", kOverrun, fault.site.innermost);
    }
    return {cause};
  }
  FormSet own = forms;
  std::erase_if(own, [&](int form) {
    return target.is_built_in || !target.forms[form].is_own || naming != Naming::AsOwn;
  });
  std::vector<Sighting::Cause> causes;
  for (const evidence::Leak& leak : diagnosis.leaks) {
    std::string site =
        naming == Naming::AsOwn && !leak.site.own.empty() ? leak.site.own : leak.site.innermost;
    // An op in C++, or one that the target file itself defines, has no Python module to be known by.
    if (site.empty() && !own.empty() && leak.evidence.ownership != Ownership::Held)
      site = names_of(target, own);
    if (leak.is_vague) site = names_of(target, forms);
    std::string signature =
        leak_prefix(diagnosis.kind) + (site.empty() ? " " : " in " + site + ", ") + leak.owner;
    std::ranges::replace_if(signature, [](unsigned char c) { return c == '#' || c < ' '; }, '_');
    if (std::ranges::count(causes, signature, &Sighting::Cause::signature) > 0) continue;
    causes.push_back({std::move(signature), leak.evidence});
    if (diagnosis.kind == LeakKind::Regional) causes.back().evidence->advice = advice_for("region");
  }
  if (causes.empty())
    causes.push_back({signature_by_forms(target, diagnosis.symptom, diagnosis.kind, forms)});
  return causes;
}

std::vector<std::string> former_signatures(Runner& runner, const Step& step, const Diagnosis& diagnosis,
                                           const Mutes& mutes) {
  const TargetFile& target = runner.target();
  std::vector<std::string> former;
  for (const auto& [signature, reason] : mutes.entries()) {
    const std::string_view rest = after_prefix(signature, diagnosis).value_or("");
    const auto is_named_cure = [&](const Form& cure) {
      return rest == std::string(kBeforeCure) + cure.name && is_cured_by(runner, cure, step);
    };
    if (diagnosis.symptom.is_leak() &&
        (rest.starts_with(kBeforeForms) ? has_named_forms(target, step, rest.substr(kBeforeForms.size()))
                                        : std::ranges::any_of(target.cures, is_named_cure)))
      former.push_back(signature);
  }
  return former;
}

bool is_former_signature(std::string_view signature, const Diagnosis& diagnosis) {
  const std::string_view rest = after_prefix(signature, diagnosis).value_or("");
  return (rest.starts_with(kBeforeForms) || rest.starts_with(kBeforeCure)) &&
         rest.find(", ") == std::string_view::npos;
}

}  // namespace leakloop::steps
