#include "properties/report/escape.h"
#include "properties/report/wording.h"

namespace leakloop {
namespace {

constexpr std::size_t kPlotColumns = 40;

std::string plot(const Series& series) {
  constexpr std::array<std::string_view, 8> kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const auto [low, high] = std::ranges::minmax(series.values);
  std::string text;
  for (const std::int64_t value : series.thinned(kPlotColumns))
    text += kBars[static_cast<std::size_t>(7 * static_cast<double>(value - low) /
                                           static_cast<double>(high - low))];
  return fmt::format("{}  {}: {} to {}", text, series.name, series.format(low), series.format(high));
}

class Terminal {
 public:
  explicit Terminal(bool colour) : colour_(colour) {}

  std::string write(const CheckedFile& file) && {
    const Wording wording = word(file);
    const Verdict verdict = file.report.verdict;
    const std::string_view tone =
        verdict == Verdict::Steady ? "1;32" : (exit_code(verdict) == 1 ? "1;31" : "1;33");
    text_ = fmt::format("{}: {}\n\n", printable(file.name), painted(tone, wording.headline));
    const std::vector<std::string_view> lines = lines_of(file.source);
    if (wording.line >= 1 && wording.line <= std::ssize(lines))
      quote(wording.line, lines[wording.line - 1], painted(tone, "^ " + wording.note));
    if (!wording.chain.empty()) row(wording.chain_row);
    for (const Row& each : wording.rows) row(each);
    std::string label = "plot";
    for (const Series& series : series_of(file.report.trace)) {
      if (std::ranges::min(series.values) != std::ranges::max(series.values))
        row({std::exchange(label, ""), plot(series)});
    }
    if (!wording.patch.empty()) patch(wording.patch);
    while (text_.ends_with("\n\n")) text_.pop_back();
    return std::move(text_);
  }

 private:
  std::string painted(std::string_view tone, std::string_view text) const {
    return colour_ ? fmt::format("\x1b[{}m{}\x1b[0m", tone, printable(text)) : printable(text);
  }

  void row(const Row& row) {
    text_ += painted("1", fmt::format("{:<9}", row.label)) + " " + printable(row.text) + "\n";
  }

  void patch(std::string_view diff) {
    text_ += '\n';
    for (const std::string_view line : lines_of(diff))
      text_ += painted(line.starts_with('+') ? "32" : (line.starts_with('-') ? "31" : "0"), line) + '\n';
  }

  void quote(int number, std::string_view source, const std::string& note) {
    std::string line;
    for (const char c : printable(source)) line += c == '\t' ? std::string(4, ' ') : std::string(1, c);
    text_ += fmt::format("{:>5} | {}\n{:>5} | {:{}}{}\n\n", number, line, "", "",
                         std::min(line.find_first_not_of(' '), line.size()), note);
  }

  bool colour_;
  std::string text_;
};

}  // namespace

std::string to_text(const CheckedFile& file, bool colour) { return Terminal(colour).write(file); }

}  // namespace leakloop
