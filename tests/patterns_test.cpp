// corpus/patterns against what PyTorch does with each; docs/testing.md explains the table.

#include <fstream>

#include "properties/check/pytorch_rules.h"
#include "properties/corpus/files.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

using Row = std::map<std::string, std::string>;

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> cells(1);
  for (const char c : text) {
    if (c == separator) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  return cells;
}

std::vector<Row> table() {
  std::ifstream file(source_dir() / "tests/data/patterns.tsv");
  std::string line;
  std::getline(file, line);
  const std::vector<std::string> columns = split(line, '\t');
  std::vector<Row> rows;
  while (std::getline(file, line)) {
    Row& row = rows.emplace_back();
    for (const std::string& cell : split(line, '\t')) row.emplace(columns.at(row.size()), cell);
  }
  return rows;
}

std::string pattern(const std::string& name) { return read_source(source_dir() / "corpus/patterns" / name); }

void expect_row(const Row& row, const Report& report) {
  ASSERT_EQ(name_of(report.verdict), row.at("verdict")) << report.message;
  const auto expect_figure = [&](const char* column, double value, double slack) {
    if (!row.at(column).empty()) EXPECT_NEAR(value, std::stod(row.at(column)), slack) << column;
  };
  if (row.at("match") != "verdict") {
    // No slack even where the table allows it: the engine keeps Python numbers as PyTorch does.
    expect_figure("live_bytes", static_cast<double>(report.live_bytes), 0);
    expect_figure("bytes_per_iteration", report.bytes_per_iteration, 0);
  }
  expect_figure("period", report.period, 0);
  expect_figure("error_iteration", report.trace.stopped_in, 0);
  if (!row.at("holder").empty()) EXPECT_EQ(report.holder.value_or("-"), row.at("holder"));
  if (!row.at("line").empty())
    EXPECT_EQ(std::ranges::count(split(row.at("line"), ','), std::to_string(report.line.value_or(0))), 1);
}

class Pattern : public testing::TestWithParam<Row> {};

TEST_P(Pattern, AgreesWithPyTorch) {
  const std::string text = pattern(GetParam().at("file"));
  const Report on_meta = check_for_pytorch(program_of(text), *engine_target({}), {});
  expect_row(GetParam(), on_meta);
  // ci/nightly.sh runs the large ones.
  if (on_meta.trace.last.peak_bytes > 4 << 20 && std::getenv("LEAKLOOP_FULL_SIZE") == nullptr) return;
  const Report on_cpu = check_for_pytorch(program_of(text), *engine_target({.device = "cpu"}), {});
  expect_row(GetParam(), on_cpu);
  EXPECT_EQ(on_cpu.trace.last.peak_bytes, on_meta.trace.last.peak_bytes);
  EXPECT_EQ(on_cpu.trace.last.peak_reserved_bytes, on_meta.trace.last.peak_reserved_bytes);
}

INSTANTIATE_TEST_SUITE_P(Each, Pattern, testing::ValuesIn(table()),
                         [](const auto& row) { return identifier(row.param.at("file")); });

TEST(Patterns, GiveTheSameFiguresWithModulesAndAMain) {
  int compared = 0;
  for (const auto& entry : std::filesystem::directory_iterator(source_dir() / "corpus/posted")) {
    const auto figures = [](const std::string& text) {
      const Report report = check_text(text);
      return std::tuple(report.verdict, report.live_bytes, report.bytes_per_iteration,
                        report.nodes_per_iteration, report.trace.last.peak_bytes);
    };
    EXPECT_EQ(figures(read_source(entry.path())), figures(pattern(entry.path().filename()))) << entry.path();
    ++compared;
  }
  EXPECT_GE(compared, 5);
}

TEST(Patterns, OldPyTorchBehaviourLeaks) {
  const auto verdict = [](const char* name, const char* defect) {
    return check_text(pattern(name), {.defects = {defect}}).verdict;
  };
  EXPECT_EQ(verdict("function_applied_twice.py", "function-reuse"), Verdict::Leak);
  EXPECT_EQ(verdict("function_saves_nothing.py", "function-reuse"), Verdict::Steady);
  EXPECT_EQ(verdict("conv_weighted_backward.py", "implicit-create-graph"), Verdict::Leak);
}

TEST(Patterns, InferenceReservesTheSegmentsReportedFromAGpu) {
  const auto new_segments = [](const char* name) {
    const auto segments_after = [&](int iterations) {
      return engine_target({})
          ->run(program_of(pattern(name)), {.iterations = iterations, .audit_allocator = true})
          .allocator.back()
          .segments;
    };
    const auto all = segments_after(1);
    std::vector<std::int64_t> mebibytes;
    for (const auto& segment : std::span(all).subspan(segments_after(0).size()))
      mebibytes.push_back(segment.size >> 20);
    return mebibytes;
  };
  EXPECT_EQ(new_segments("inference_peak.py"), (std::vector<std::int64_t>{1916, 1916}));
  EXPECT_EQ(new_segments("inference_peak_inplace.py"), (std::vector<std::int64_t>{1916, 480}));
}

}  // namespace
}  // namespace leakloop::tests
