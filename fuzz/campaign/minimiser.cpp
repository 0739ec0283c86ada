#include "fuzz/campaign/minimiser.h"

#include "properties/corpus/files.h"

namespace leakloop::fuzz {

std::string minimise(const std::string& text, const Hunt& hunt, const Effort& effort) {
  const TemporaryFolder folder;
  const std::filesystem::path smallest = folder.path() / "smallest";
  write_atomically(smallest, text);
  Process::Command command = fuzzer_command(kFastFuzzer, hunt, folder.path());
  // This is what -minimize_crash repeats. By itself, that knows no limit but time, which no seed decides.
  command.arguments.insert(command.arguments.end(), {"-minimize_crash_internal_step=1", "-seed=1",
                                                     fmt::format("-runs={}", effort.runs),
                                                     "-exact_artifact_path=smallest", "smallest"});
  for (int round = 0; round < effort.rounds && !Process(command).wait();) ++round;
  const std::string result = read_source(smallest);
  return result.substr(0, result.find('\0'));
}

}  // namespace leakloop::fuzz
