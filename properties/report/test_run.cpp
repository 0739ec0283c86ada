#include "properties/report/test_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "properties/report/escape.h"

namespace leakloop {
namespace {

/// GitHub drops a summary of more than 1 MiB.
constexpr std::size_t kMaxSummaryBytes = 512 << 10;

std::ptrdiff_t count_of(const TestRun& run, TestCase::Outcome outcome) {
  return std::ranges::count(run.cases, outcome, &TestCase::outcome);
}

}  // namespace

std::string to_junit(const TestRun& run) {
  const std::string name = markup_escaped(run.name);
  const std::string totals = fmt::format(
      R"(name="{}" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}")", name, run.cases.size(),
      count_of(run, TestCase::Outcome::Failed), count_of(run, TestCase::Outcome::Error),
      count_of(run, TestCase::Outcome::Skipped), run.seconds);
  std::string xml =
      fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n<testsuite {0}>\n", totals);
  for (const TestCase& each : run.cases) {
    xml += fmt::format(R"(<testcase classname="{}" name="{}">)", name, markup_escaped(each.name));
    if (each.outcome != TestCase::Outcome::Passed) {
      xml +=
          fmt::format(R"(<{0} message="{1}">{2}</{0}>)",
                      std::array{"", "failure", "error", "skipped"}[static_cast<std::size_t>(each.outcome)],
                      markup_escaped(each.message), markup_escaped(each.details));
    }
    xml += "</testcase>\n";
  }
  return xml + fmt::format("<system-out>{}</system-out>\n</testsuite>\n</testsuites>\n",
                           markup_escaped(run.summary));
}

std::string to_markdown(const TestRun& run) {
  const std::ptrdiff_t bad =
      count_of(run, TestCase::Outcome::Failed) + count_of(run, TestCase::Outcome::Error);
  std::string text = fmt::format("## {}: {}\n\n{}\n\n", markdown_escaped(run.name),
                                 bad > 0 ? "failed" : "passed", markdown_escaped(run.summary));
  int left_out = 0;
  for (const TestCase& each : run.cases) {
    if (each.outcome == TestCase::Outcome::Passed) continue;
    const std::string section =
        fmt::format("### {}\n\n{}\n\n{}\n", markdown_escaped(each.name), markdown_escaped(each.message),
                    each.details.empty() ? "" : markdown_block(each.details));
    if (text.size() + section.size() > kMaxSummaryBytes) {
      ++left_out;
    } else {
      text += section;
    }
  }
  return left_out == 0 ? text : text + fmt::format("{} more did not fit here.\n\n", left_out);
}

}  // namespace leakloop
