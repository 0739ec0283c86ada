#include "fuzz/campaign/issue.h"

#include <fmt/format.h>

#include "properties/corpus/files.h"
#include "properties/loop/printer.h"
#include "properties/plumbing/process.h"
#include "properties/report/escape.h"
#include "properties/report/wording.h"

namespace leakloop::fuzz {
namespace {

constexpr std::string_view kShowingBytes = R"({set_up}
gc.disable()
for first in range(0, 300, 100):
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        for {counter} in range(first, first + 100):
{body}{collect}    kept = sum(event.self_cpu_memory_usage for event in profile.function_events)
    print(f"{{kept}} more bytes of tensors are alive after 100 more iterations")
)";

constexpr std::string_view kShowingNodes = R"({set_up}
gc.disable()
for first in range(0, 60_000, 20_000):
    for {counter} in range(first, first + 20_000):
{body}{collect}    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, "MiB resident", flush=True)
)";

/// The loop in rounds, with a figure after each.
std::string measuring_script(const loop::Loop& loop, const Report& report) {
  const std::string text = loop::print(loop);
  const std::size_t header = text.rfind("\nfor ") + 1;
  const bool in_bytes = report.bytes_per_iteration > 0;
  const std::string indent(in_bytes ? 8 : 4, ' ');
  std::string body;
  for (const std::string_view line : lines_of(std::string_view(text).substr(text.find('\n', header) + 1)))
    body += fmt::format("{}{}\n", indent, line);
  return fmt::format(fmt::runtime(in_bytes ? kShowingBytes : kShowingNodes),
                     fmt::arg("set_up", fmt::format("import gc{}\n{}", in_bytes ? "" : ", resource",
                                                    text.substr(0, header))),
                     fmt::arg("counter", loop.statements.back().exprs[0].text), fmt::arg("body", body),
                     fmt::arg("collect", report.collectable ? "" : indent + "gc.collect()\n"));
}

/// What it prints, and how it ends if that is badly.
std::string output_of(const std::string& script, const std::string& python) {
  const TemporaryFolder folder;
  write_atomically(folder.path() / "repro.py", script);
  Process process({{python, "-W", "ignore", "-X", "faulthandler", "repro.py"}, {}, folder.path()});
  const bool ended_well = process.wait();
  std::string output;
  const std::string log = process.log();
  for (const std::string_view line : lines_of(log)) {
    if (!ended_well || (!line.empty() && std::isdigit(static_cast<unsigned char>(line[0])) != 0) ||
        line.starts_with('-'))
      output += fmt::format("{}\n", line);
  }
  return output;
}

}  // namespace

std::string issue_text(const loop::Loop& loop, const Report& report, const Release& release,
                       const std::string& python) {
  const bool leaks = report.verdict == Verdict::Leak;
  const std::string script = leaks ? measuring_script(loop, report) : loop::print(loop);
  std::string text = fmt::format("# {}:{}\n\n", leaks ? "Memory leak" : "Crash", cause_of(report.signature));
  if (leaks) {
    text += fmt::format(
        "Nothing in this loop needs an earlier iteration's memory, but each iteration keeps {} of tensors "
        "and {} graph nodes. {}\n\n",
        format_bytes(report.bytes_per_iteration), format_number(report.nodes_per_iteration, 2),
        report.collectable ? "Only Python's collector frees them." : "`gc.collect()` does not free them.");
  }
  if (!report.chain.empty())
    text += fmt::format("They are held by `{}`.\n\n", fmt::join(report.chain, " -> "));
  text += "## To reproduce\n\n" + markdown_block(script, "python");
  if (!report.trace.hung) text += "\nIt prints:\n\n" + markdown_block(output_of(script, python));
  return text + fmt::format("\n## Versions\n\n- PyTorch {}\n- Python {}\n- {}\n", release.version,
                            release.python, release.system);
}

}  // namespace leakloop::fuzz
