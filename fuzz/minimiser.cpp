#include "fuzz/minimiser.h"

#include "properties/corpus/files.h"

namespace leakloop::fuzz {

Process::Command fuzzer_command(const Hunt& hunt, const std::filesystem::path& folder) {
  // libFuzzer starts itself again through a shell, with no quoting, so every path it sees is short and plain.
  if (!std::filesystem::exists(folder / "fuzzer"))
    std::filesystem::create_symlink(sibling_program("leakloop-fuzzer"), folder / "fuzzer");
  // A small quarantine keeps the campaign's own memory flat. A real CUDA driver needs the shadow gap.
  std::string sanitizer =
      "quarantine_size_mb=16:malloc_context_size=2:detect_stack_use_after_return=0:protect_shadow_gap=0:"
      "allocator_may_return_null=1";
  if (!hunt.pinned.empty()) sanitizer += ":symbolize=0:detect_leaks=0";
  return {{"./fuzzer", "-timeout=60", "-rss_limit_mb=4096", "-detect_leaks=0", "-verbosity=0",
           "-print_funcs=0", "-entropic=0", "-mutate_depth=2"},
          {{kHuntVariable, hunt.encode()},
           {"ASAN_OPTIONS", sanitizer},
           {"OPENBLAS_NUM_THREADS", "1"},
           {"TMPDIR", "."}},
          folder};
}

std::string minimise(const std::string& text, const Hunt& hunt, int runs) {
  const TemporaryFolder folder;
  write_atomically(folder.path() / "input", text);
  Process::Command command = fuzzer_command(hunt, folder.path());
  command.arguments.insert(command.arguments.end(),
                           {"-minimize_crash=1", "-seed=1", fmt::format("-runs={}", runs),
                            "-exact_artifact_path=smallest", "input"});
  Process(command).wait();
  return std::filesystem::exists(folder.path() / "smallest") ? read_source(folder.path() / "smallest") : text;
}

}  // namespace leakloop::fuzz
