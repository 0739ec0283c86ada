#include <cmath>

#include "properties/fixes/patch.h"
#include "properties/report/report.h"

namespace leakloop {
namespace {

/// Whole rates are written as integers.
Json rate(double value) {
  return value == std::floor(value) ? Json(static_cast<std::int64_t>(value)) : Json(value);
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json kept_json(const CheckedFile& file) {
  Json json = Json::array();
  for (const Kept& kept : file.report.growth ? file.report.growth->kept : std::vector<Kept>()) {
    json.push_back({{"what", kept.what},
                    {"bytes", kept.bytes},
                    {"shown_bytes", kept.shown_bytes},
                    {"made_line", kept.line},
                    {"made_file", file.name}});
  }
  return json;
}

/// The line that the report is about, by its file and its number.
Json source_json(const CheckedFile& file) {
  Json json = Json::object();
  const std::vector<std::string_view> lines = lines_of(file.source);
  const int line = file.report.error ? file.report.error->line : file.report.line.value_or(0);
  if (line > 0 && line <= std::ssize(lines))
    json[file.name][std::to_string(line)] = printable(lines[line - 1]);
  return json;
}

}  // namespace

void add_evidence_fields(Json& json, const std::optional<LeakEvidence>& evidence, const std::string& script) {
  const LeakEvidence shown = evidence.value_or(LeakEvidence());
  json["ownership"] = text_or_null(std::string(evidence ? name_of(shown.ownership) : ""));
  json["stack"] = Json::array();
  for (const Frame& frame : shown.stack) {
    json["stack"].push_back({{"function", text_or_null(frame.function)},
                             {"file", frame.file == kScriptFile ? script : frame.file},
                             {"line", frame.line > 0 ? Json(frame.line) : Json()}});
  }
  json["advice"] = text_or_null(shown.advice);
  if (!json.contains("chain")) json["chain"] = shown.chain;
  if (!json.contains("holder")) json["holder"] = text_or_null(shown.holder);
}

Json to_json(const std::optional<Waste>& waste) {
  if (!waste) return nullptr;
  Json layers = Json::array();
  for (const Waste::Layer& layer : waste->layers)
    layers.push_back(
        {{"name", layer.name}, {"saved_bytes", layer.saved_bytes}, {"wasted_bytes", layer.wasted_bytes}});
  return {{"kind", name_of(waste->kind)},
          {"node", waste->node},
          {"tensor", waste->tensor},
          {"layout", waste->layout},
          {"requires_grad", waste->requires_grad},
          {"bytes", waste->bytes},
          {"beside", waste->beside},
          {"step", waste->saved_bytes == 0 ? Json()
                                           : Json{{"saved_bytes", waste->saved_bytes},
                                                  {"wasted_bytes", waste->wasted_bytes},
                                                  {"measured_bytes", waste->measured_bytes},
                                                  {"layers", layers}}}};
}

std::string to_json(const CheckedFile& file) {
  const Report& report = file.report;
  const std::optional<model::Course>& course = report.prediction.course;
  const std::optional<LeakEvidence> evidence = evidence_of(report);
  Json json{
      {"file", file.name},
      {"verdict", name_of(report.verdict)},
      {"bytes_per_iteration", rate(report.bytes_per_iteration)},
      {"nodes_per_iteration", rate(report.nodes_per_iteration)},
      {"hooks_per_iteration", rate(report.hooks_per_iteration)},
      {"faster_than_linear", course && course->growth == model::Course::Growth::Faster},
      {"period", report.period},
      {"live_bytes", report.live_bytes},
      {"peak_bytes", report.trace.last.peak_bytes},
      {"peak_line", report.trace.peak_line > 0 ? Json(report.trace.peak_line) : Json()},
      {"peak_reserved_bytes", report.trace.last.peak_reserved_bytes},
      {"holder", or_null(report.holder)},
      {"line", or_null(report.line)},
      {"line_file", report.line ? Json(file.name) : Json()},
      {"made_line", report.growth ? Json(report.growth->made_line) : Json()},
      {"made_file", report.growth ? Json(file.name) : Json()},
      {"chain", report.chain},
      {"is_cycle", evidence && evidence->ownership == Ownership::Cycle},
      {"kept", kept_json(file)},
      {"kind", report.verdict == Verdict::Leak || report.verdict == Verdict::Grows
                   ? Json(name_of(report.leak_kind()))
                   : Json()},
      {"further_signatures", report.further_signatures},
      {"script", file.name},
      {"source", source_json(file)},
      {"error", nullptr},
      {"signature", text_or_null(report.signature)},
      {"message",
       text_or_null(report.message.empty() && report.growth ? report.growth->cause : report.message)},
      {"fix", nullptr},
      {"iterations", report.trace.iterations.size()},
      {"device", file.device},
      {"rules", report.prediction.rules == Rules::PyTorch ? "pytorch" : "engine"},
      {"upstream", report.growth && report.growth->is_pytorchs ? Json(kSavedTensorReport) : Json()},
  };
  add_evidence_fields(json, evidence, file.name);
  if (!report.remarks.empty()) json["remarks"] = report.remarks;
  if (report.waste) json["waste"] = to_json(report.waste);
  if (!file.target->follows_model()) {
    json["expected"] = name_of(report.expected);
    json["peak_reserved_bytes"] = nullptr;
  }
  if (file.target->oracle == TargetProfile::Oracle::ClosedStep) {
    json["heap_bytes_per_iteration"] = rate(report.heap_bytes_per_iteration);
    json["heap_blocks_per_iteration"] = rate(report.heap_blocks_per_iteration);
  }
  if (const std::optional<Raised>& error = report.error) {
    json["error"] = {{"line", error->line},
                     {"file", file.name},
                     {"iteration", error->iteration < 0 ? Json() : Json(error->iteration)},
                     {"type", error->type},
                     {"message", error->message}};
  }
  if (file.fix) {
    json["fix"] = {
        {"change", file.fix->change},
        {"verdict", name_of(file.fix->verdict)},
        {"bytes_per_iteration", rate(file.fix->bytes_per_iteration)},
        {"nodes_per_iteration", rate(file.fix->nodes_per_iteration)},
        {"patch", unified_diff(file.name, file.fix->hunks)},
        {"gradients", std::array<Json, 3>{nullptr, "same values",
                                          "same graph"}[static_cast<std::size_t>(file.fix->gradients)]}};
  }
  if (file.exhaustion) {
    json["out_of_memory"] = {{"memory", file.exhaustion->memory},
                             {"iteration", or_null(file.exhaustion->iteration)},
                             {"extrapolated", file.exhaustion->extrapolated},
                             {"known", file.exhaustion->known},
                             {"left_out", kLeftOutOfMemory}};
  }
  if (!file.fake_gpu.is_null()) json["fake_gpu"] = file.fake_gpu;
  return dump(json);
}

}  // namespace leakloop
