#include "cli/campaign_report.h"

#include "cli/commands.h"
#include "fuzz/mutations/mutator.h"
#include "properties/report/escape.h"
#include "properties/report/report.h"

namespace leakloop::cli {
namespace {

using Names = std::vector<std::string_view>;
using Counts = std::vector<generate::FormCounts>;

bool is_guided(const fuzz::CampaignOptions& campaign) {
  return campaign.generator == fuzz::CampaignOptions::Generator::LibFuzzer;
}

/// What became of the corpus, in a sentence.
std::string corpus_summary(const fuzz::CampaignOptions& campaign, const fuzz::CampaignResult& result) {
  const fuzz::Progress& progress = result.progress;
  return fmt::format("{} new, {} replayed from a corpus of {}; {} added coverage{}",
                     progress.loops - progress.replayed, progress.replayed, result.stored, result.kept,
                     campaign.hunt.target.python && !progress.is_sanitized
                         ? ""
                         : fmt::format(", {} ran under the sanitizers", result.sanitized));
}

std::string base_summary(const fuzz::CampaignResult& result) {
  const bool is_one = result.of_base.size() == 1;
  return fmt::format("{} of the base target itself {} ignored; --stats lists {}",
                     counted(std::ssize(result.of_base), "bug"), is_one ? "was" : "were",
                     is_one ? "it" : "them");
}

std::string counts_table(std::string_view heading, const Names& names, const Counts& counts, bool with_kept) {
  if (counts.empty()) return "";
  const auto row = [&](std::string_view name, auto emitted, auto dropped, auto raised, auto kept) {
    return fmt::format("{:<26}{:>10}{:>10}{:>10}", name, emitted, dropped, raised) +
           (with_kept ? fmt::format("{:>10}\n", kept) : "\n");
  };
  std::string table = row(heading, "emitted", "dropped", "raised", "kept");
  for (std::size_t i = 0; i < counts.size(); ++i)
    table += row(names[i], counts[i].emitted, counts[i].dropped, counts[i].raised, counts[i].kept);
  return table + "\n";
}

Json counts_json(const Names& names, const Counts& counts) {
  Json json = Json::object();
  for (std::size_t i = 0; i < counts.size(); ++i) {
    json[std::string(names[i])] = {{"emitted", counts[i].emitted},
                                   {"dropped", counts[i].dropped},
                                   {"raised", counts[i].raised},
                                   {"kept", counts[i].kept}};
  }
  return json;
}

/// A target with no more forms of its own than this always shows their counts.
constexpr std::ptrdiff_t kMaxFormsAlwaysShown = 30;

/// How often each form of a target file raises, and its first error.
std::string step_forms_table(const std::vector<fuzz::StepForm>& forms, bool shows_all) {
  const auto is_own = [](const fuzz::StepForm& form) { return form.is_own; };
  if (forms.empty() || (!shows_all && std::ranges::count_if(forms, is_own) > kMaxFormsAlwaysShown)) return "";
  constexpr std::string_view kRow = "{:<34}{:>9}{:>9}{:>9}{:>7}  {:.100}";
  std::string table =
      fmt::format(kRow, "form of the target file", "emitted", "dropped", "raised", "kept", "first error");
  for (const fuzz::StepForm& form : forms) {
    const generate::FormCounts& counts = form.counts;
    if (!shows_all && !form.is_own) continue;
    table += "\n" + fmt::format(kRow, printable(form.name), counts.emitted, counts.dropped, counts.raised,
                                counts.kept, printable((form.is_skipped ? "skipped: " : "") + form.error));
    table.erase(table.find_last_not_of(' ') + 1);
  }
  return table + "\n\n";
}

std::string steps_summary(const fuzz::CampaignResult& result) {
  const std::vector<fuzz::StepForm>& forms = result.progress.step_forms;
  const auto never_ran = [](const fuzz::StepForm& form) { return form.counts.raised > 0 && !form.has_run(); };
  const std::int64_t native = result.progress.native_features;
  return fmt::format(
      "{} on {}, from {}; {} skipped, and {} only ever raised{}",
      counted(result.progress.steps, "closed step"), printable(result.release),
      counted(std::ssize(forms), "form"), std::ranges::count_if(forms, &fuzz::StepForm::is_skipped),
      std::ranges::count_if(forms, never_ran),
      native > 0 ? fmt::format("; {} edges and comparisons of native code were reached", native) : "");
}

Json step_forms_json(const std::vector<fuzz::StepForm>& forms) {
  Json json = Json::object();
  for (const fuzz::StepForm& form : forms) {
    Json& entry = json[form.name] = counts_json({form.name}, {form.counts}).front();
    entry["skipped"] = form.is_skipped;
    entry["variations"] = Json::object();
    for (const auto& [way, counts] : form.variations)
      entry["variations"][way] = {{"returned", counts[0]}, {"raised", counts[1]}};
    entry["error"] = form.error.empty() ? Json() : Json(form.error);
  }
  return json;
}

}  // namespace

std::string headline_of(const Finding& finding) {
  if (finding.status != Finding::Status::Unconfirmed) return std::string(name_of(finding.verdict));
  return fmt::format("unconfirmed {} ({})", name_of(finding.verdict), finding.reason);
}

std::string summary(const fuzz::CampaignResult& result) {
  const auto loops = static_cast<double>(result.progress.loops);
  std::string text = fmt::format("{} in {:.1f} s ({:.0f} a second, {:.1f}% raise), {}",
                                 counted(result.progress.loops, "loop"), result.seconds,
                                 loops / std::max(result.seconds, 1e-3),
                                 100 * static_cast<double>(result.progress.raised) / std::max(loops, 1.0),
                                 counted(std::ssize(result.findings), "finding"));
  if (const auto unconfirmed =
          std::ranges::count(result.findings, Finding::Status::Unconfirmed, &Finding::status))
    text += fmt::format(" ({} unconfirmed)", unconfirmed);
  if (!result.muted.empty()) text += fmt::format(", {} muted", result.muted.size());
  if (result.progress.unmeasured > 0) text += fmt::format(", {} not measured", result.progress.unmeasured);
  if (!result.unproved.empty()) text += fmt::format(", {} not proved", result.unproved.size());
  if (result.killed_workers > 0) text += fmt::format(", {} killed", counted(result.killed_workers, "worker"));
  if (!result.errors.empty()) text += ", " + counted(std::ssize(result.errors), "error");
  return text;
}

std::string to_text(const fuzz::CampaignOptions& campaign, const fuzz::CampaignResult& result, bool stats) {
  std::string text;
  if (stats) {
    text += counts_table("form", generate::form_names(), result.progress.forms, is_guided(campaign));
    text += counts_table("mutator", fuzz::mutator_names(), result.progress.mutators, true);
  }
  text += step_forms_table(result.progress.step_forms, stats);
  for (const auto& [signature, reason] : result.muted)
    text += printable(fmt::format("muted {} ({})\n", signature, reason));
  for (const std::string& signature : result.of_base)
    text += stats ? printable(fmt::format("of the base target: {}\n", signature)) : "";
  if (!stats && !result.of_base.empty()) text += base_summary(result) + "\n";
  for (const std::string& cache : result.filling) text += printable(cache) + "\n";
  for (const std::string& remark : result.remarks) text += printable("no failure: " + remark) + "\n";
  for (const std::string& doubt : result.unproved) text += printable(doubt) + "\n";
  if (campaign.hunt.steps && campaign.hunt.steps->hunts_waste) {
    text +=
        fmt::format("{} were seen, of which {} could not be judged\n",
                    counted(result.progress.saved_tensors, "saved tensor"), result.progress.unjudged_tensors);
  }
  if (!result.progress.step_forms.empty()) text += steps_summary(result) + "\n";
  if (is_guided(campaign)) text += corpus_summary(campaign, result) + "\n";
  return text + printable(text_on_fake_gpu()) + summary(result) + "\n";
}

std::string to_json(const fuzz::CampaignOptions& campaign, const fuzz::CampaignResult& result, bool stats) {
  Json findings = Json::array();
  for (const Finding& finding : result.findings) {
    const bool is_confirmed = finding.status == Finding::Status::Confirmed;
    Json& json = findings.emplace_back(
        Json{{"signature", finding.signature},
             {"further_signatures", finding.further_signatures},
             {"verdict", name_of(finding.verdict)},
             {"kind", has_leak_kind(finding.verdict) ? Json(name_of(finding.kind)) : Json()},
             {"unconfirmed", is_confirmed ? Json() : Json(finding.reason)},
             {"file", finding.file},
             {"trigger", finding.trigger},
             {"statements", finding.statements},
             {"found_after_seconds", finding.found_after_seconds},
             {"found_after_loops", finding.found_after_loops},
             {"shrink_seconds", finding.shrink_seconds}});
    add_evidence_fields(json, finding.evidence, finding.file);
    if (finding.waste) json["waste"] = leakloop::to_json(finding.waste);
  }
  Json muted = Json::array();
  for (const auto& [signature, reason] : result.muted)
    muted.push_back({{"signature", signature}, {"reason", reason}});
  const fuzz::Progress& progress = result.progress;
  Json json{{"loops", progress.loops},
            {"raised", progress.raised},
            {"seconds", result.seconds},
            {"seed", campaign.hunt.seed},
            {"device", campaign.hunt.target.engine.device},
            {"findings", findings},
            {"muted", muted},
            {"new", progress.loops - progress.replayed},
            {"replayed", progress.replayed},
            {"stored", result.stored},
            {"kept", result.kept},
            {"sanitized", result.sanitized},
            {"killed_workers", result.killed_workers},
            {"errors", result.errors},
            {"steps", progress.steps},
            {"unmeasured", progress.unmeasured},
            {"of_base", result.of_base},
            {"filling", result.filling},
            {"remarks", result.remarks},
            {"unproved", result.unproved}};
  if (campaign.hunt.steps) {
    json["passes"] = progress.passes;
    json["saved_tensors"] = progress.saved_tensors;
    json["unjudged_tensors"] = progress.unjudged_tensors;
    json["release"] = result.release;
    json["native_features"] = progress.native_features;
    json["step_forms"] = step_forms_json(progress.step_forms);
  }
  if (is_gpu_fake()) json["fake_gpu"] = notes_on_fake_gpu();
  if (stats) {
    json["forms"] = counts_json(generate::form_names(), progress.forms);
    json["mutators"] = counts_json(fuzz::mutator_names(), progress.mutators);
  }
  return dump(json) + "\n";
}

TestRun as_test_run(const fuzz::CampaignOptions& campaign, const fuzz::CampaignResult& result) {
  using enum TestCase::Outcome;
  TestRun run{
      std::array{"leakloop prop", "leakloop fuzz",
                 "leakloop sweep"}[static_cast<std::size_t>(campaign.generator)],
      fmt::format("{}; {}seed {}", summary(result),
                  is_guided(campaign) ? corpus_summary(campaign, result) + "; " : "", campaign.hunt.seed),
      result.seconds};
  for (const Finding& finding : result.findings) {
    run.cases.push_back({finding.signature,
                         campaign.fail_on.includes(finding.verdict, finding.kind) ? Failed : Skipped,
                         fmt::format("{}, saved as {}", headline_of(finding), finding.file), finding.repro});
  }
  for (const std::string& cache : result.filling) run.cases.push_back({"a cache", Skipped, cache});
  for (const std::string& remark : result.remarks) run.cases.push_back({"a remark", Skipped, remark});
  for (const std::string& doubt : result.unproved) run.cases.push_back({"a suspect", Skipped, doubt});
  for (const auto& [signature, reason] : result.muted)
    run.cases.push_back({signature, Skipped, "muted: " + reason});
  if (!result.of_base.empty()) run.cases.push_back({"the base target", Skipped, base_summary(result)});
  for (const std::string& error : result.errors)
    run.cases.push_back({"the campaign", Error, error.substr(0, error.find('\n')), error});
  if (result.findings.empty() && result.errors.empty()) run.cases.push_back({"no findings"});
  return run;
}

}  // namespace leakloop::cli
