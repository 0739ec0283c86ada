#include "properties/corpus/entry.h"

#include "properties/loop/printer.h"

namespace leakloop {

void require_known_format(std::string_view version, loop::Position where) {
  if (version == std::to_string(kFormatVersion)) return;
  throw loop::Refusal(
      where,
      fmt::format("the file has format '{}', and this leakloop reads format {}; a newer leakloop may read it",
                  version, kFormatVersion));
}

std::string format_entry(const Header& header, const loop::Loop& loop) {
  std::string text = fmt::format("# leakloop: {}\n# verdict: {}\n", kFormatVersion, name_of(header.verdict));
  if (!header.signature.empty()) text += fmt::format("# signature: {}\n", header.signature);
  for (const std::string& defect : header.defects) text += fmt::format("# defect: {}\n", defect);
  if (!header.torch.empty()) text += fmt::format("# torch: {}\n", header.torch);
  return text + loop::print(loop);
}

std::optional<Header> read_header(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  Header header;
  int version_line = 0;
  bool has_verdict = false;
  for (int number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = trimmed(text.substr(0, end));
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
    if (!line.empty() && line[0] != '#') break;
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    const std::string_view key = trimmed(line.substr(1, colon - 1));
    const std::string_view value = trimmed(line.substr(colon + 1));
    if (key == "leakloop") {
      require_known_format(value, {number, 1});
      version_line = number;
    } else if (key == "verdict") {
      const std::optional<Verdict> verdict = verdict_named(value);
      if (!verdict) throw loop::Refusal({number, 1}, fmt::format("'{}' is not a verdict", value));
      header.verdict = *verdict;
      has_verdict = true;
    } else if (key == "signature") {
      header.signature = value;
    } else if (key == "torch") {
      header.torch = value;
    } else if (key == "defect") {
      header.defects.emplace_back(value);
    }
  }
  if (version_line == 0) return std::nullopt;
  if (!has_verdict) throw loop::Refusal({version_line, 1}, "the header has no `# verdict:` line");
  return header;
}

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
  return options;
}

}  // namespace leakloop
