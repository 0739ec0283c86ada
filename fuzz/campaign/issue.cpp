#include "fuzz/campaign/issue.h"

#include <fmt/format.h>

#include "properties/corpus/files.h"
#include "properties/loop/printer.h"
#include "properties/plumbing/process.h"
#include "properties/report/escape.h"
#include "properties/report/wording.h"
#include "properties/targets/fake_gpu.h"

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

constexpr std::string_view kShowingHeap = R"(import ctypes, gc

class MallocInfo(ctypes.Structure):
    _fields_ = [("fields", ctypes.c_size_t * 10)]

def rounds():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    gc.disable()
    for _ in range(4):
        yield from range(500)
{collect}        info = mallinfo().fields
        print((info[4] + info[7]) // 1024, "KiB of the heap are in use", flush=True)

{script})";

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
std::string output_of(const std::string& script, const std::string& python,
                      const std::string& import_path = "") {
  const TemporaryFolder folder;
  write_atomically(folder.path() / "repro.py", script);
  std::map<std::string, std::string> environment;
  if (!import_path.empty())
    environment["PYTHONPATH"] = import_path + ":" + environment_variable("PYTHONPATH");
  Process process({{python, "-W", "ignore", "-X", "faulthandler", "repro.py"}, environment, folder.path()});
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

struct Issue {
  std::string description;
  std::string script;
  std::string output;
  std::string framework;
};

std::string evidence_markdown(const Report& report) {
  const std::optional<LeakEvidence> evidence = evidence_of(report);
  if (!evidence) return "";
  std::string rows;
  // The script below has other line numbers.
  LeakEvidence shown = *evidence;
  std::erase_if(shown.stack, [](const Frame& frame) { return frame.file == kScriptFile; });
  for (const auto& [label, text] : rows_of(shown)) rows += fmt::format("{:<9} {}\n", label, text);
  return "## Who owns the memory\n\n" + markdown_block(rows) + "\n";
}

/// Without a GPU, the script cannot be run as its reader would run it. Waste makes it print nothing.
bool can_be_run(const Report& report) { return !report.trace.hung && !is_gpu_fake() && !report.waste; }

std::string epilogue_of(const Issue& issue, const Report& report) {
  if (is_gpu_fake()) return "\nThis was seen without a GPU:\n\n" + markdown_block(text_on_fake_gpu());
  return can_be_run(report) ? "\nIt prints:\n\n" + markdown_block(issue.output) : "";
}

std::string to_markdown(const Issue& issue, const Report& report, const Release& release) {
  return fmt::format(
      "# {}:{}\n\n{}## To reproduce\n\n{}{}\n## Versions\n\n- {} {}\n- Python {}\n- {}\n",
      report.verdict == Verdict::Leak ? "Memory leak" : (report.waste ? "Wasted memory" : "Crash"),
      cause_of(report.signature), issue.description + evidence_markdown(report),
      markdown_block(issue.script, "python"), epilogue_of(issue, report), issue.framework, release.version,
      release.python, release.system);
}

}  // namespace

std::string issue_text(const loop::Loop& loop, const Report& report, const Release& release,
                       const std::string& python) {
  const bool leaks = report.verdict == Verdict::Leak;
  Issue issue{.script = leaks ? measuring_script(loop, report) : loop::print(loop), .framework = "PyTorch"};
  if (leaks) {
    issue.description = fmt::format(
        "Nothing in this loop needs an earlier iteration's memory, but each iteration keeps {} of tensors "
        "and {} graph nodes. {}\n\n",
        format_bytes(report.bytes_per_iteration), format_number(report.nodes_per_iteration, 2),
        report.collectable ? "Only Python's collector frees them." : "`gc.collect()` does not free them.");
  }
  if (can_be_run(report)) issue.output = output_of(issue.script, python);
  return to_markdown(issue, report, release);
}

std::string issue_text(const std::string& repro, const Report& report, steps::Runner& runner,
                       const std::string& python) {
  Issue issue{.framework = runner.target().title};
  for (const std::string_view line : lines_of(repro)) {
    if (!line.starts_with('#') && !line.starts_with("import sys; sys.path"))
      issue.script += fmt::format("{}\n", line);
  }
  if (report.verdict == Verdict::Leak) {
    issue.description = fmt::format("The body of this loop keeps nothing, but {}.\n\n", report.message);
    const std::size_t range = issue.script.rfind(" in range(");
    issue.script.replace(range, issue.script.find(':', range) - range, " in rounds()");
    issue.script = fmt::format(fmt::runtime(kShowingHeap), fmt::arg("script", issue.script),
                               fmt::arg("collect", report.collectable ? "" : "        gc.collect()\n"));
  }
  if (report.waste) {
    std::string rows;
    for (const auto& [label, text] : rows_of(*report.waste)) rows += fmt::format("{:<9} {}\n", label, text);
    issue.description = markdown_block(rows) + "\n";
  }
  if (can_be_run(report)) issue.output = output_of(issue.script, python, runner.target().folders.front());
  return to_markdown(issue, report, runner.release());
}

}  // namespace leakloop::fuzz
