#include "fuzz/protocol/events.h"

#include "properties/plumbing/json.h"

namespace leakloop::fuzz {
namespace {

void add_counts(std::vector<generate::FormCounts>& sums, const std::vector<generate::FormCounts>& counts) {
  sums.resize(std::max(sums.size(), counts.size()));
  for (std::size_t i = 0; i < counts.size(); ++i) sums[i] += counts[i];
}

Json encode_counts(const generate::FormCounts& counts) {
  return {counts.emitted, counts.dropped, counts.raised, counts.kept};
}

generate::FormCounts decode_counts(const Json& json) {
  return {json.at(0), json.at(1), json.at(2), json.at(3)};
}

Json encode_progress(const Progress& progress) {
  Json forms = Json::array();
  for (const generate::FormCounts& each : progress.forms) forms.push_back(encode_counts(each));
  Json mutators = Json::array();
  for (const generate::FormCounts& each : progress.mutators) mutators.push_back(encode_counts(each));
  Json step_forms = Json::array();
  for (const StepForm& each : progress.step_forms)
    step_forms.push_back(
        {each.name, encode_counts(each.counts), each.error, each.is_own, each.is_tensor, each.is_skipped});
  return {progress.loops,       progress.raised, progress.replayed,   std::move(forms),
          std::move(mutators),  progress.steps,  progress.unmeasured, progress.measuring_failure,
          std::move(step_forms)};
}

Progress decode_progress(const Json& json) {
  Progress progress{json.at(0), json.at(1), json.at(2), {}, {}, json.at(5), json.at(6), json.at(7)};
  for (const Json& each : json.at(3)) progress.forms.push_back(decode_counts(each));
  for (const Json& each : json.at(4)) progress.mutators.push_back(decode_counts(each));
  for (const Json& each : json.at(8))
    progress.step_forms.push_back(
        {each.at(0), decode_counts(each.at(1)), each.at(2), each.at(3), each.at(4), each.at(5)});
  return progress;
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
  if (measuring_failure.empty()) measuring_failure = other.measuring_failure;
  for (std::size_t i = 0; i < other.step_forms.size(); ++i) {
    const StepForm& form = other.step_forms[i];
    if (i == step_forms.size()) {
      step_forms.push_back(form);
      continue;
    }
    step_forms[i].counts += form.counts;
    if (step_forms[i].error.empty()) step_forms[i].error = form.error;
  }
}

std::string Message::encode() const {
  Json found_json = Json::array();
  for (const FoundLoop& each : found) {
    found_json.push_back({each.signature, each.loop, each.after_seconds, each.after_loops, each.is_step,
                          each.verdict, each.statements, each.is_of_base});
  }
  Json kept_json = Json::array();
  for (const KeptLoop& each : kept)
    kept_json.push_back({each.loop, each.expected, each.is_stored, each.adds_edges});
  return dump({encode_progress(progress), std::move(found_json), std::move(kept_json), skipped, stored,
               is_last, is_shrinking, release, error}) +
         "\n";
}

Message Message::decode(std::string_view line) {
  const Json json = Json::parse(line);
  Message message{decode_progress(json.at(0)),
                  {},
                  {},
                  json.at(3),
                  json.at(4),
                  json.at(5),
                  json.at(6),
                  json.at(7),
                  json.at(8)};
  for (const Json& each : json.at(1))
    message.found.push_back(
        {each.at(0), each.at(1), each.at(2), each.at(3), each.at(4), each.at(5), each.at(6), each.at(7)});
  for (const Json& each : json.at(2))
    message.kept.push_back({each.at(0), each.at(1), each.at(2), each.at(3)});
  return message;
}

std::string encode_loop(const std::string& loop) { return dump(loop) + "\n"; }

std::string decode_loop(std::string_view line) { return Json::parse(line); }

}  // namespace leakloop::fuzz
