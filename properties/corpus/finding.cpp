#include "properties/corpus/finding.h"

namespace leakloop {

void Finding::set_repro(Header header, const std::string& script) {
  header.signature = signature;
  const auto write_notes = [&] {
    header.notes.clear();
    for (const std::string& further : further_signatures) header.notes.emplace_back("and", further);
    if (status == Status::Unconfirmed) header.notes.emplace_back("unconfirmed", reason);
    for (const std::string& difference : trigger) header.notes.emplace_back("trigger", difference);
    if (evidence) std::ranges::copy(rows_of(*evidence), std::back_inserter(header.notes));
    if (waste) std::ranges::copy(rows_of(*waste), std::back_inserter(header.notes));
  };
  write_notes();
  if (evidence) {
    const auto header_lines = static_cast<int>(std::ranges::count(format_header(header), '\n'));
    for (Frame& frame : evidence->stack) frame.line += frame.file == kScriptFile ? header_lines : 0;
    write_notes();
  }
  repro = format_header(header) + script;
}

std::string broad_mute_warning(const Finding& finding) {
  return fmt::format("warning: `{}` names no owner, so it would mute new leaks too; replace it with `{}`",
                     finding.former_signature, finding.signature);
}

Sighting sighting_of(const Report& report) {
  Sighting sighting{.former_signatures = report.former_signatures};
  for (const std::string& signature : report.signatures())
    sighting.causes.push_back({signature, signature == report.signature ? report.evidence : std::nullopt});
  return sighting;
}

std::vector<Finding> findings_of(const Sighting& sighting, const Finding& common, const Mutes& mutes) {
  const auto former = std::ranges::find_if(sighting.former_signatures, [&](const std::string& each) {
    return mutes.reason_for(each).has_value();
  });
  std::vector<Finding> findings;
  std::optional<Finding> unmuted;
  for (const Sighting::Cause& cause : sighting.causes) {
    Finding finding = common;
    finding.signature = cause.signature;
    finding.evidence = cause.evidence;
    std::optional<std::string> reason = mutes.reason_for(cause.signature);
    if (!reason && former != sighting.former_signatures.end())
      reason = mutes.reason_for(finding.former_signature = *former);
    if (reason) {
      finding.status = Finding::Status::Muted;
      finding.reason = *reason;
      findings.push_back(std::move(finding));
    } else if (unmuted) {
      unmuted->further_signatures.push_back(cause.signature);
    } else {
      unmuted = std::move(finding);
    }
  }
  if (unmuted) findings.push_back(std::move(*unmuted));
  return findings;
}

}  // namespace leakloop
