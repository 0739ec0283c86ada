#include "steps/symptom.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "properties/invariants/invariants.h"
#include "properties/plumbing/text.h"

namespace leakloop::steps {
namespace {

constexpr std::string_view kBeforeForms = "in ";
constexpr std::string_view kBetweenForms = " + ";

}  // namespace

std::vector<Symptom> symptoms_of(const Outcome& outcome) {
  using enum Symptom::Kind;
  if (outcome.hung) return {{Hang}};
  if (!outcome.crash.empty()) return {{Crash, outcome.crash}};
  std::vector<Symptom> symptoms;
  if (!outcome.assertion.empty()) symptoms.push_back({Assertion, outcome.assertion});
  if (outcome.runs.empty() || !outcome.error.empty()) return symptoms;
  // The first run may free what an earlier step has left in some cache, which says nothing about this one.
  const auto runs =
      std::span(outcome.runs).subspan(outcome.runs.size() > 2 && outcome.runs[0].blocks < 0 ? 1 : 0);
  const auto always = [&](const auto& leaves) { return std::ranges::all_of(runs, leaves); };
  const bool keeps_tensors = always([](const Remainder& run) { return run.tensor_bytes > 0; });
  if (keeps_tensors) symptoms.push_back({Tensors});
  if (always([](const Remainder& run) { return run.garbage_bytes > 0; })) symptoms.push_back({Garbage});
  if (!keeps_tensors && always([](const Remainder& run) { return run.blocks > 0 || run.tensor_bytes > 0; }))
    symptoms.push_back({Heap});
  return symptoms;
}

bool shows(const Outcome& outcome, const Symptom& symptom) {
  return std::ranges::count(symptoms_of(outcome), symptom) > 0;
}

LeakKind kind_of(const Symptom& leak, const Outcome& outcome) {
  if (leak.kind == Symptom::Kind::Garbage) return LeakKind::Collectable;
  // Every run has left at least this much. The first may also have filled caches, which stay.
  const std::int64_t least = std::ranges::min(outcome.runs, {}, &Remainder::blocks).blocks;
  const bool is_released = least > 0 && outcome.blocks_released >= least * (std::ssize(outcome.runs) - 1);
  return is_released ? LeakKind::Regional : LeakKind::Unbounded;
}

std::string signature_prefix(const Symptom& leak, LeakKind kind) {
  return fmt::format("{}: {} {}leak ", name_of(Invariant::SteadyState), name_of(kind),
                     leak.kind == Symptom::Kind::Heap ? "heap " : "");
}

std::string signature_of(const TargetFile& target, const Symptom& symptom, LeakKind kind,
                         const FormSet& forms) {
  if (!symptom.text.empty()) return "crash: " + symptom.text;
  std::vector<std::string_view> names;
  for (const int form : forms) names.push_back(target.forms[form].name);
  std::ranges::sort(names);
  return fmt::format("{}{}{}", symptom.is_leak() ? signature_prefix(symptom, kind) : "crash: a hang ",
                     kBeforeForms,
                     names.empty() ? "a script" : fmt::format("{}", fmt::join(names, kBetweenForms)));
}

std::string signature_of(const Symptom& leak, LeakKind kind, const Form& cure) {
  return signature_prefix(leak, kind) + "cured by " + cure.name;
}

FormSet telling_forms(const TargetFile& target, const Step& step) {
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

std::optional<SignedLeak> read_signature(const TargetFile& target, std::string_view signature) {
  using enum Symptom::Kind;
  using enum LeakKind;
  for (const auto& [symptom, kind] : {std::pair(Tensors, Unbounded),
                                      {Tensors, Regional},
                                      {Garbage, Collectable},
                                      {Heap, Unbounded},
                                      {Heap, Regional}}) {
    SignedLeak leak{{symptom}};
    const std::string prefix =
        fmt::format("{} {}", trimmed(cause_of(signature_prefix(leak.symptom, kind))), kBeforeForms);
    std::string_view names = trimmed(cause_of(signature));
    if (!names.starts_with(prefix)) continue;
    names.remove_prefix(prefix.size());
    while (!names.empty()) {
      const std::size_t end = std::min(names.find(kBetweenForms), names.size());
      const std::optional<int> form = target.find_form(names.substr(0, end));
      if (!form) return std::nullopt;
      leak.forms.insert(*form);
      names.remove_prefix(std::min(end + kBetweenForms.size(), names.size()));
    }
    return leak;
  }
  return std::nullopt;
}

}  // namespace leakloop::steps
