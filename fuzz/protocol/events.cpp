#include "fuzz/protocol/events.h"

#include "properties/plumbing/json.h"
#include "steps/waste_json.h"

namespace leakloop {

// Only later releases of the JSON library know std::optional.
template <class T>
  requires std::same_as<T, LeakEvidence> || std::same_as<T, Waste> || std::same_as<T, Finding>
void to_json(nlohmann::json& json, const std::optional<T>& value) {
  json = value ? nlohmann::json(*value) : nlohmann::json();
}
template <class T>
  requires std::same_as<T, LeakEvidence> || std::same_as<T, Waste> || std::same_as<T, Finding>
void from_json(const nlohmann::json& json, std::optional<T>& value) {
  value = json.is_null() ? std::nullopt : std::optional(json.get<T>());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Frame, function, file, line, is_own)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LeakEvidence, ownership, chain, stack, holder, advice)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, status, signature, further_signatures, verdict, kind, evidence,
                                   waste, trigger, reason, former_signature, statements, repro,
                                   found_after_seconds, found_after_loops, shrink_seconds)

namespace generate {

// A message has hundreds of these, so they go without their names.
inline void to_json(nlohmann::json& json, const FormCounts& counts) {
  json = {counts.emitted, counts.dropped, counts.raised, counts.kept};
}
inline void from_json(const nlohmann::json& json, FormCounts& counts) {
  counts = {json.at(0), json.at(1), json.at(2), json.at(3)};
}

}  // namespace generate

namespace fuzz {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepForm, name, counts, error, is_own, is_tensor, is_skipped, must_run,
                                   variations)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, loops, raised, replayed, forms, mutators, steps, unmeasured,
                                   measuring_failure, native_features, is_sanitized, step_forms, passes,
                                   saved_tensors, unjudged_tensors)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KeptLoop, loop, expected, is_stored, adds_edges)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Message, progress, found, suspect, kept, skipped, stored, is_last, release,
                                   error)

namespace {

void add_counts(std::vector<generate::FormCounts>& sums, const std::vector<generate::FormCounts>& counts) {
  sums.resize(std::max(sums.size(), counts.size()));
  for (std::size_t i = 0; i < counts.size(); ++i) sums[i] += counts[i];
}

}  // namespace

void Progress::add(const Progress& other) {
  loops += other.loops;
  raised += other.raised;
  replayed += other.replayed;
  add_counts(forms, other.forms);
  add_counts(mutators, other.mutators);
  steps += other.steps;
  unmeasured += other.unmeasured;
  passes += other.passes;
  saved_tensors += other.saved_tensors;
  unjudged_tensors += other.unjudged_tensors;
  native_features = std::max(native_features, other.native_features);
  is_sanitized |= other.is_sanitized;
  if (measuring_failure.empty()) measuring_failure = other.measuring_failure;
  for (std::size_t i = 0; i < other.step_forms.size(); ++i) {
    const StepForm& form = other.step_forms[i];
    if (i == step_forms.size()) {
      step_forms.push_back(form);
      continue;
    }
    step_forms[i].counts += form.counts;
    for (const auto& [way, counts] : form.variations) {
      std::array<std::int64_t, 2>& sums = step_forms[i].variations[way];
      sums = {sums[0] + counts[0], sums[1] + counts[1]};
    }
    step_forms[i].must_run &= form.must_run;
    if (step_forms[i].error.empty()) step_forms[i].error = form.error;
  }
}

std::string Message::encode() const {
  return nlohmann::json(*this).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

Message Message::decode(std::string_view line) { return nlohmann::json::parse(line); }

std::string encode_loop(const std::string& loop) { return dump(loop) + "\n"; }

std::string decode_loop(std::string_view line) { return Json::parse(line); }

}  // namespace fuzz
}  // namespace leakloop
