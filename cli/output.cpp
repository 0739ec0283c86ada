#include "cli/output.h"

#include <unistd.h>

#include <fstream>

#include "properties/corpus/files.h"
#include "properties/plumbing/process.h"
#include "properties/report/escape.h"

namespace leakloop::cli {

bool wants_colour() {
  return isatty(STDOUT_FILENO) != 0 && environment_variable("NO_COLOR").empty() &&
         environment_variable("TERM") != "dumb";
}

void complain(const std::string& message) { fmt::print(stderr, "{}\n", printable(message)); }

void require_writable_reports(const Options& options) {
  namespace fs = std::filesystem;
  for (const fs::path path : {options.junit, options.summary, options.html, options.snapshot}) {
    if (path.empty()) continue;
    if (fs::is_directory(path)) throw std::runtime_error(path.string() + ": this is a folder, not a file");
    for (const std::string& input : options.paths) {
      if (std::error_code ignored; fs::equivalent(path, input, ignored))
        throw std::runtime_error(path.string() + ": a report would overwrite this input");
    }
    if (!fs::exists(path)) make_folder(fs::absolute(path).parent_path());
  }
}

void write_ci_reports(const Options& options, const TestRun& run) {
  if (!options.junit.empty()) write_atomically(options.junit, to_junit(run));
  // Appended, because the commands of a job share one summary.
  if (!options.summary.empty() &&
      !(std::ofstream(options.summary, std::ios::app) << to_markdown(run)).flush())
    throw std::system_error(errno, std::generic_category(), "cannot write " + options.summary);
}

Mutes read_mutes(const Options& options) {
  Mutes mutes;
  for (const std::string& path : options.mutes) mutes.add_file(path);
  return mutes;
}

}  // namespace leakloop::cli
