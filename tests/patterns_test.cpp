// corpus/patterns against what PyTorch does with each; docs/testing.md explains the table.

#include <fstream>

#include "properties/corpus/files.h"
#include "properties/fixes/fixes.h"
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
  const Report on_meta = check_text(text);
  expect_row(GetParam(), on_meta);
  // ci/nightly.sh runs the large ones.
  if (on_meta.trace.last.peak_bytes > 4 << 20 && std::getenv("LEAKLOOP_FULL_SIZE") == nullptr) return;
  const Report on_cpu = check_text(text, {.device = "cpu"});
  expect_row(GetParam(), on_cpu);
  EXPECT_EQ(on_cpu.trace.last.peak_bytes, on_meta.trace.last.peak_bytes);
  EXPECT_EQ(on_cpu.trace.last.peak_reserved_bytes, on_meta.trace.last.peak_reserved_bytes);
}

INSTANTIATE_TEST_SUITE_P(Each, Pattern, testing::ValuesIn(table()),
                         [](const auto& row) { return identifier(row.param.at("file")); });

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

TEST(Patterns, GetTheUsualFixOnlyIfItHelps) {
  const std::vector<std::pair<std::string, std::string>> fixes{
      {"basic_sum_losses.py", "total += loss.detach()"},
      {"basic_keep_outputs.py", "outputs.append(out.mean().item())"},
      {"basic_state_retained.py", "h = h.detach() at the end of each iteration, and drop retain_graph"},
      {"conv_create_graph.py", "optimizer.zero_grad()"},
      {"function_output_on_ctx.py", "ctx.save_for_backward(y)"},
      {"hook_every_step.py", "handle.remove()"},
      {"view_pins_base.py", "rows.append(out[0].detach().clone())"},
      {"view_cloned.py", "none"}};
  for (const auto& [name, change] : fixes) {
    const loop::Program program = program_of(pattern(name));
    const auto target = engine_target({});
    const Fix fix = find_fix(program, check(program, *target), *target, {}).value_or(Fix{"none"});
    EXPECT_EQ(fix.change.substr(0, change.size()), change);
    EXPECT_EQ(fix.verdict, name == "view_pins_base.py" ? Verdict::Grows : Verdict::Steady) << name;
  }
}

}  // namespace
}  // namespace leakloop::tests
