// The page that `watch` writes too. Its markup and style are compiled in from python/leakloop/reporting.

#include <shared_assets.h>

#include <map>

#include "properties/report/escape.h"
#include "properties/report/wording.h"

namespace leakloop {
namespace {

using fmt::arg;

constexpr std::size_t kChartPoints = 400;
constexpr std::string_view kRepeats = " (more each iteration)";

/// The part of page.html that has this name, with its slots filled. Their text must be escaped already.
template <typename... Slots>
std::string fill(std::string_view name, const Slots&... slots) {
  const std::string heading = fmt::format("<!-- {} -->\n", name);
  const std::string_view rest = kPageMarkup.substr(kPageMarkup.find(heading) + heading.size());
  return fmt::format(fmt::runtime(rest.substr(0, rest.find("<!-- "))), slots...);
}

std::string items(std::span<const std::string> texts) {
  std::string html;
  for (std::string_view text : texts) {
    if (text.ends_with(kRepeats)) text.remove_suffix(kRepeats.size());
    html += fill("item", arg("text", markup_escaped(text)));
  }
  return html;
}

std::string chart(const Series& series) {
  std::vector<std::int64_t> values = series.thinned(kChartPoints);
  if (values.size() == 1) values.push_back(values[0]);
  const std::int64_t high = std::ranges::max(values);
  std::string points;
  for (std::size_t i = 0; i < values.size(); ++i)
    points +=
        fmt::format("{},{:.1f} ", i, 100 - 100 * static_cast<double>(values[i]) / static_cast<double>(high));
  return fill("chart", arg("name", fmt::format("{}{}", series.name, series.is_bytes ? " bytes" : "")),
              arg("high", series.format(high)), arg("points", points), arg("width", values.size() - 1),
              arg("first", 0), arg("last", series.values.size() - 1));
}

/// The owners that each iteration adds to are drawn as one loop.
std::string ownership(std::span<const std::string> chain) {
  const bool is_cycle = chain.back().starts_with("back to ");
  if (is_cycle) chain = chain.first(chain.size() - 1);
  const auto repeats = [](const std::string& owner) { return owner.ends_with(kRepeats); };
  const auto first = std::find_if(chain.begin(), chain.end(), repeats);
  const auto end = std::max(first, std::find_if(chain.rbegin(), chain.rend(), repeats).base());
  const std::string loop = first == end ? "" : fill("repeats", arg("owners", items({first, end})));
  return fill("ownership", arg("shape", is_cycle ? "cycle" : ""),
              arg("owners", items({chain.begin(), first}) + loop + items({end, chain.end()})));
}

std::string listing(const CheckedFile& file, const Wording& wording) {
  std::map<int, std::pair<std::string_view, std::string>> marks;
  if (const auto& growth = file.report.growth) {
    marks[growth->made_line] = {"made", "makes what is kept"};
    for (const Kept& kept : growth->kept) marks[kept.line] = {"made", "makes what is kept"};
  }
  marks[wording.line] = {"guilty", wording.note};
  std::string lines;
  int number = 0;
  for (const std::string_view line : lines_of(file.source)) {
    const auto& [mark, note] = marks[++number];
    lines += fill("line", arg("number", number), arg("mark", mark), arg("text", markup_escaped(line)),
                  arg("note", markup_escaped(note)));
  }
  return fill("source", arg("title", "Source"), arg("lines", lines));
}

std::string quote(const CheckedFile& file, const Wording& wording) {
  const auto lines = lines_of(file.source);
  if (wording.line < 1 || wording.line > std::ssize(lines)) return "";
  return fill("quote", arg("place", fmt::format("line {}", wording.line)),
              arg("text", markup_escaped(lines[wording.line - 1])),
              arg("note", markup_escaped(wording.note)));
}

std::string section(const CheckedFile& file) {
  const Wording wording = word(file);
  std::string rows;
  std::vector<std::string> kept;
  std::string_view label;
  for (const Row& row : wording.rows) {
    if (!row.label.empty()) label = row.label;
    if (label == kKeptLabel && !wording.chain.empty()) {
      kept.push_back(row.text);
    } else {
      rows += fill("row", arg("label", markup_escaped(row.label)), arg("text", markup_escaped(row.text)));
    }
  }
  std::string charts;
  for (const Series& series : series_of(file.report.trace)) charts += chart(series);
  std::string patch;
  for (const std::string_view line : lines_of(wording.patch)) patch += markup_escaped(line) + "\n";

  std::string parts;
  if (!charts.empty()) parts += fill("charts", arg("charts", charts));
  if (!wording.chain.empty()) parts += ownership(wording.chain);
  if (!kept.empty()) parts += fill("kept", arg("items", items(kept)));
  if (!patch.empty()) parts += fill("patch", arg("patch", patch));
  return fill("section", arg("verdict", name_of(file.report.verdict)), arg("name", markup_escaped(file.name)),
              arg("headline", markup_escaped(wording.headline)), arg("quotes", quote(file, wording)),
              arg("rows", rows), arg("parts", parts + listing(file, wording)));
}

}  // namespace

std::string to_html(std::span<const CheckedFile> files) {
  std::string sections;
  for (const CheckedFile& file : files) sections += section(file);
  const std::string title =
      files.size() == 1 ? markup_escaped(files[0].name) : fmt::format("{} files", files.size());
  return fill("page", arg("title", title), arg("style", kPageStyle), arg("sections", sections));
}

}  // namespace leakloop
