#pragma once

// A checked file, for people and for programs.

#include "properties/explain/exhaustion.h"
#include "properties/fixes/fixes.h"
#include "properties/plumbing/json.h"
#include "properties/plumbing/text.h"

namespace leakloop {

struct CheckedFile {
  std::string name;
  std::string source;
  std::string device;
  const TargetProfile* target = &kEngineProfile;
  Report report;
  std::optional<Fix> fix;
  std::optional<Exhaustion> exhaustion;
  Json fake_gpu;  ///< null unless it has run on one
};

std::string to_text(const CheckedFile& file, bool colour = false);
std::string to_html(std::span<const CheckedFile> files);
/// In the format of PyTorch's memory snapshots. The trace must have its memory events.
std::string to_snapshot(const CheckedFile& file, const Trace& trace);
/// One line.
std::string to_json(const CheckedFile& file);

/// Adds `ownership`, `chain`, `stack`, `holder` and `advice`. Frames of the script itself get its name.
void add_evidence_fields(Json& json, const std::optional<LeakEvidence>& evidence, const std::string& script);

/// Null if there is none.
Json to_json(const std::optional<Waste>& waste);

}  // namespace leakloop
