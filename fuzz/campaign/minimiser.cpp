#include "fuzz/campaign/minimiser.h"

#include "properties/corpus/files.h"

namespace leakloop::fuzz {

Process::Command fuzzer_command(const Hunt& hunt, const std::filesystem::path& folder) {
  // To merge, libFuzzer starts itself again through a shell, with no quoting, so its paths must be plain.
  if (!std::filesystem::exists(folder / "fuzzer"))
    std::filesystem::create_symlink(sibling_program("leakloop-fuzzer"), folder / "fuzzer");
  // A small quarantine keeps the campaign's own memory flat. A real CUDA driver needs the shadow gap.
  std::string sanitizer =
      "quarantine_size_mb=16:malloc_context_size=2:detect_stack_use_after_return=0:protect_shadow_gap=0:"
      "allocator_may_return_null=1:hard_rss_limit_mb=4096";
  if (!hunt.pinned.empty()) sanitizer += ":symbolize=0:detect_leaks=0";
  // libFuzzer hands freed memory back to the system only without a limit of its own, so ASan has the limit.
  return {
      {"./fuzzer", "-timeout=60", "-rss_limit_mb=0", "-malloc_limit_mb=4096", "-purge_allocator_interval=10",
       "-detect_leaks=0", "-verbosity=0", "-print_funcs=0", "-entropic=0", "-mutate_depth=2"},
      {{kHuntVariable, hunt.encode()},
       {"ASAN_OPTIONS", sanitizer},
       {"OPENBLAS_NUM_THREADS", "1"},
       {"TMPDIR", "."}},
      folder};
}

std::string minimise(const std::string& text, const Hunt& hunt, const Effort& effort) {
  const TemporaryFolder folder;
  const std::filesystem::path smallest = folder.path() / "smallest";
  write_atomically(smallest, text);
  Process::Command command = fuzzer_command(hunt, folder.path());
  // This is what -minimize_crash repeats. By itself, that knows no limit but time, which no seed decides.
  command.arguments.insert(command.arguments.end(), {"-minimize_crash_internal_step=1", "-seed=1",
                                                     fmt::format("-runs={}", effort.runs),
                                                     "-exact_artifact_path=smallest", "smallest"});
  for (int round = 0; round < effort.rounds && !Process(command).wait();) ++round;
  const std::string result = read_source(smallest);
  return result.substr(0, result.find('\0'));
}

}  // namespace leakloop::fuzz
