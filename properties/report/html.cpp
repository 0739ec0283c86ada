// One page that needs nothing else: no scripts, fonts or images.

#include <map>

#include "properties/report/escape.h"
#include "properties/report/wording.h"

namespace leakloop {
namespace {

constexpr std::string_view kStyle = R"css(
:root { color-scheme: light dark; --ink: #1c2128; --paper: #fff; --faint: #59636e; --rule: #d1d9e0; --panel: #f6f8fa;
  --bad: #c2262e; --bad-wash: #ffebe9; --good: #1a7f37; --warn: #8a5d00; --warn-wash: #fff8c5; --line: #0969da; }
@media (prefers-color-scheme: dark) { :root { --ink: #e6edf3; --paper: #0d1117; --faint: #9198a1; --rule: #3d444d;
  --panel: #151b23; --bad: #ff7b72; --bad-wash: #40191c; --good: #3fb950; --warn: #d29922; --warn-wash: #332a0f;
  --line: #4493f8; } }
body { margin: 0 auto; padding: 1rem 1.5rem 3rem; max-width: 62rem; font: 15px/1.5 system-ui, sans-serif;
  color: var(--ink); background: var(--paper); }
section + section { border-top: 1px solid var(--rule); margin-top: 2.5rem; }
h1 { font-size: 1.4rem; overflow-wrap: anywhere; color: var(--warn); }
h1 small { display: block; font: 0.9rem ui-monospace, monospace; color: var(--faint); }
.steady h1 { color: var(--good); } .grows h1, .leak h1, .fault h1 { color: var(--bad); }
h2 { font-size: 1rem; margin: 1.75rem 0 0.5rem; }
th { text-align: left; vertical-align: top; padding-right: 1.25rem; color: var(--faint); font-weight: 500; white-space: nowrap; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(17rem, 1fr)); gap: 1rem; }
figure { margin: 0; padding: 0.5rem 0.75rem; background: var(--panel); border-radius: 6px; }
svg { display: block; max-width: 100%; height: auto; font: 12px ui-monospace, monospace; }
svg text { fill: var(--ink); } .chart text { fill: var(--faint); font-size: 10px; }
svg .axis { stroke: var(--rule); fill: none; } polyline { fill: none; stroke: var(--line); stroke-width: 2; }
.owners rect { fill: var(--panel); stroke: var(--rule); } .owners .root rect { fill: var(--bad-wash); stroke: var(--bad); }
.owners .kept rect { fill: var(--warn-wash); stroke: var(--warn); }
.owners path { fill: none; stroke: var(--faint); stroke-width: 1.5; } .owners .loop { stroke: var(--bad); }
.owners marker path { fill: var(--faint); stroke: none; }
.source { overflow-x: auto; padding: 0.5rem 0; background: var(--panel); border-radius: 6px;
  font: 13px/1.5 ui-monospace, monospace; tab-size: 4; }
.source div { white-space: pre; min-width: max-content; padding-right: 1rem; }
.source div::before { content: attr(data-line); display: inline-block; width: 3em; margin-right: 1.25em; text-align: right;
  color: var(--faint); }
.source .guilty { background: var(--bad-wash); } .source .made, .steady .source .guilty { background: var(--warn-wash); }
.source em { margin-left: 2em; font-family: system-ui, sans-serif; color: var(--faint); }
)css";

constexpr std::size_t kChartPoints = 400;
constexpr std::size_t kMaxKeptDrawn = 6;

std::string chart(const Series& series) {
  constexpr double kLeft = 64;
  constexpr double kWidth = 226;
  constexpr double kBottom = 110;
  constexpr double kHeight = 100;
  const std::vector<std::int64_t> values = series.thinned(kChartPoints);
  const std::int64_t high = std::ranges::max(values);
  std::string points;
  for (std::size_t i = 0; i < std::max<std::size_t>(values.size(), 2); ++i) {
    const auto value = static_cast<double>(values[std::min(i, values.size() - 1)]);
    points += fmt::format("{:.1f},{:.1f} ",
                          kLeft + kWidth * static_cast<double>(i) /
                                      static_cast<double>(std::max<std::size_t>(values.size() - 1, 1)),
                          kBottom - kHeight * value / static_cast<double>(high));
  }
  return fmt::format(
      R"(<figure><figcaption>{0}{1}</figcaption><svg class="chart" viewBox="0 0 300 130" role="img" aria-label="{0}, up to {2}">)"
      R"(<path class="axis" d="M64 10V110H290"/><polyline points="{3}"/>)"
      R"(<text x="58" y="14" text-anchor="end">{2}</text><text x="58" y="113" text-anchor="end">0</text>)"
      R"(<text x="64" y="125">0</text><text x="177" y="125" text-anchor="middle">iteration</text>)"
      R"(<text x="290" y="125" text-anchor="end">{4}</text></svg></figure>)",
      series.name, series.is_bytes ? " bytes" : "", series.format(high), points, series.values.size() - 1);
}

/// The owners from top to bottom, and under them what they keep.
class OwnerGraph {
 public:
  std::string draw(std::vector<std::string> chain, const std::vector<Kept>& kept) && {
    const bool closes = chain.back().starts_with("back to ");
    if (closes) chain.pop_back();
    for (const std::string& owner : chain) {
      if (y_ > 0) arrow(fmt::format("M{} {}v{}", kStem, y_ - kGap, kGap));
      if (owner.ends_with("each iteration)"))
        arrow(fmt::format("M{} {}c-26 10 -26 -22 0 -12", kMargin, y_ + 20), "loop");
      box(owner, kMargin, y_ == 0 ? "root" : "");
    }
    const int last = y_ - kGap;
    if (closes) arrow(fmt::format("M{} {}H6V8H{}", kMargin, last - 8, kMargin), "loop");
    if (!kept.empty()) {
      shapes_ += fmt::format(R"(<text x="{}" y="{}">Each period adds:</text>)", kMargin, y_ + 12);
      y_ += 22;
    }
    for (const Kept& each : std::span(kept).first(std::min(kept.size(), kMaxKeptDrawn))) {
      box(fmt::format("{}, {}, made at line {}", each.what, format_bytes(static_cast<double>(each.bytes)),
                      each.line),
          kMargin, "kept");
    }
    return fmt::format(
        R"(<svg class="owners" width="{0}" viewBox="0 -1 {0} {1}" role="img" aria-label="who holds the memory">)"
        R"(<marker id="head" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto">)"
        R"(<path d="M0 0L8 4L0 8z"/></marker>{2}</svg>)",
        width_ + 1, y_ - kGap + 2, shapes_);
  }

 private:
  static constexpr int kMargin = 30;
  static constexpr int kStem = 48;
  static constexpr int kBox = 28;
  static constexpr int kGap = 18;

  void arrow(const std::string& path, std::string_view kind = "") {
    shapes_ += fmt::format(R"svg(<path class="{}" d="{}" marker-end="url(#head)"/>)svg", kind, path);
  }
  void box(const std::string& label, int x, std::string_view kind) {
    const int width = 24 + static_cast<int>(label.size()) * 15 / 2;
    shapes_ += fmt::format(
        R"(<g class="{}"><rect x="{}" y="{}" width="{}" height="{}" rx="6"/><text x="{}" y="{}">{}</text></g>)",
        kind, x, y_, std::max(width, 40), kBox, x + 12, y_ + 18, markup_escaped(label));
    width_ = std::max(width_, x + std::max(width, 40));
    y_ += kBox + kGap;
  }

  std::string shapes_;
  int width_ = 0;
  int y_ = 0;
};

std::string listing(const CheckedFile& file, const Wording& wording) {
  std::map<int, std::pair<std::string_view, std::string>> marks;
  if (const auto& growth = file.report.growth) {
    marks[growth->made_line] = {"made", "makes what is kept"};
    for (const Kept& kept : growth->kept) marks[kept.line] = {"made", "makes what is kept"};
  }
  marks[wording.line] = {"guilty", wording.note};
  std::string html;
  int number = 0;
  for (const std::string_view line : lines_of(file.source)) {
    const auto& [kind, note] = marks[++number];
    html += fmt::format(R"(<div data-line="{}" class="{}">{}{}</div>)", number, kind, markup_escaped(line),
                        note.empty() ? "" : "<em>" + markup_escaped(note) + "</em>");
  }
  return R"(<h2>Source</h2><div class="source">)" + html + "</div>";
}

std::string section(const CheckedFile& file) {
  const Wording wording = word(file);
  std::string html =
      fmt::format(R"(<section class="{}"><h1><small>{}</small>{}</h1><table>)", name_of(file.report.verdict),
                  markup_escaped(file.name), markup_escaped(wording.headline));
  for (const Row& row : wording.rows)
    html +=
        fmt::format("<tr><th>{}</th><td>{}</td></tr>", markup_escaped(row.label), markup_escaped(row.text));
  html += "</table>";
  if (const std::vector<Series> all = series_of(file.report.trace); !all.empty()) {
    html += R"(<h2>At the end of each iteration</h2><div class="charts">)";
    for (const Series& series : all) html += chart(series);
    html += "</div>";
  }
  if (!wording.chain.empty()) {
    html +=
        "<h2>Ownership</h2>" +
        OwnerGraph().draw(wording.chain, file.report.growth ? file.report.growth->kept : std::vector<Kept>());
  }
  if (!wording.patch.empty()) {
    html += "<h2>Fix</h2><pre>";
    for (const std::string_view line : lines_of(wording.patch)) html += markup_escaped(line) + "\n";
    html += "</pre>";
  }
  return html + listing(file, wording) + "</section>\n";
}

}  // namespace

std::string to_html(std::span<const CheckedFile> files) {
  std::string html = fmt::format(
      "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">"
      R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">)"
      R"(<meta name="viewport" content="width=device-width"><title>leakloop: {}</title><style>{}</style>)",
      files.size() == 1 ? markup_escaped(files[0].name) : fmt::format("{} files", files.size()), kStyle);
  for (const CheckedFile& file : files) html += section(file);
  return html + "</html>\n";
}

}  // namespace leakloop
