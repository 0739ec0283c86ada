#include "properties/corpus/entry.h"

#include "properties/loop/lexer.h"
#include "properties/loop/printer.h"
#include "properties/plumbing/files.h"

namespace leakloop {

void require_known_format(std::string_view version, loop::Position where) {
  if (version == std::to_string(kFormatVersion)) return;
  throw loop::Refusal(
      where,
      fmt::format("the file has format '{}', and this leakloop reads format {}; a newer leakloop may read it",
                  version, kFormatVersion));
}

std::string format_entry(const Header& header, const loop::Loop& loop) {
  return format_header(header) + loop::print(loop);
}

std::string format_header(const Header& header) {
  std::string text = fmt::format("# leakloop: {}\n# verdict: {}\n", kFormatVersion, name_of(header.verdict));
  if (!header.signature.empty()) text += fmt::format("# signature: {}\n", header.signature);
  for (const std::string& defect : header.defects) text += fmt::format("# defect: {}\n", defect);
  if (!header.torch.empty()) text += fmt::format("# torch: {}\n", header.torch);
  if (!header.target.empty()) text += fmt::format("{}{}\n", kStepLine, header.target);
  if (!header.versions.empty()) text += fmt::format("# seen in: {}\n", header.versions);
  if (!header.device.empty()) text += fmt::format("# device: {}\n", header.device);
  for (auto [label, note] : header.notes) {
    std::ranges::replace_if(note, [](unsigned char c) { return c < ' '; }, ' ');
    text += fmt::format("# {}: {}\n", label, note);
  }
  return text;
}

std::optional<Header> read_header(std::string_view text) {
  Header header;
  int verdict_line = 0;
  std::optional<loop::Refusal> missing_verdict;  // why the file should have one
  bool has_version = false;
  for (const auto& [comment, line] : loop::comments_of(text)) {
    const std::size_t colon = comment.find(':');
    if (colon == std::string_view::npos) continue;
    const std::size_t start = comment.find_first_not_of('#');
    const std::string key = lower_case(trimmed(comment.substr(start, colon - start)));
    const std::string_view value = trimmed(comment.substr(colon + 1));
    if (key == "leakloop" && !std::exchange(has_version, true)) require_known_format(value, {line, 1});
    if ((key == "leakloop" || key == "defect") && !missing_verdict)
      missing_verdict = loop::Refusal({line, 1}, "the header has no `# verdict:` line");
    if (key == "signature" && header.signature.empty()) header.signature = value;
    if (key == "torch" && header.torch.empty()) header.torch = value;
    if (key == "closed step" && header.target.empty()) header.target = value;
    if (key == "seen in" && header.versions.empty()) header.versions = value;
    if (key == "device" && header.device.empty()) header.device = value;
    if (key == "defect") header.defects.emplace_back(value);
    if (key != "verdict") continue;

    const std::optional<Verdict> verdict = verdict_named(lower_case(value));
    if (!verdict) {
      missing_verdict = loop::Refusal({line, 1}, fmt::format("'{}' is not a verdict", value));
    } else if (verdict_line == 0) {
      header.verdict = *verdict;
      verdict_line = line;
    } else if (*verdict != header.verdict) {
      throw loop::Refusal({line, 1},
                          fmt::format("this verdict contradicts the one in line {}", verdict_line));
    }
  }
  if (verdict_line > 0) return header;
  if (missing_verdict) throw loop::Refusal(*missing_verdict);
  // The correct verdict of a closed step goes without saying.
  return header.target.empty() ? std::nullopt : std::optional(header);
}

std::string framework_of(std::string_view text) {
  try {
    return read_header(text).value_or(Header()).target;
  } catch (const loop::Refusal&) {
    return "";
  }
}

bool records_waste(std::string_view text) {
  try {
    return check_of(read_header(text).value_or(Header()).signature) == kWasteCheck;
  } catch (const loop::Refusal&) {
    return false;
  }
}

std::string corpus_file_name(std::string_view loop_text) { return hash_name(loop_text) + ".py"; }

std::string file_stem(std::string_view signature) {
  std::string stem;
  for (const char c : signature.substr(0, 80)) {
    const bool plain = std::isalnum(static_cast<unsigned char>(c)) != 0;
    if (plain || (!stem.empty() && stem.back() != '_')) stem += plain ? c : '_';
  }
  return stem.substr(0, stem.find_last_not_of('_') + 1);
}

CheckOptions options_for(std::string_view signature, CheckOptions options) {
  for (const Invariant costly : Invariants::kCostly) {
    if (check_of(signature) == name_of(costly)) options.invariants = Invariants::standard().with(costly);
  }
  // Liveness would see the same bytes first, and call them a leak.
  if (check_of(signature) == kWasteCheck) options.invariants = Invariants::only(Invariant::Waste);
  return options;
}

}  // namespace leakloop
