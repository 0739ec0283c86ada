#include "fuzz/campaign/programs.h"

namespace leakloop::fuzz {
namespace {

std::map<std::string, std::string> environment_for(const Hunt& hunt) {
  return {{kHuntVariable, hunt.encode()}, {"OPENBLAS_NUM_THREADS", "1"}, {"TMPDIR", "."}};
}

}  // namespace

Process::Command fuzzer_command(const char* fuzzer, const Hunt& hunt, const std::filesystem::path& folder) {
  // To merge, libFuzzer starts itself again through a shell, with no quoting, so its path must be plain.
  if (!std::filesystem::exists(folder / fuzzer))
    std::filesystem::create_symlink(sibling_program(fuzzer), folder / fuzzer);
  Process::Command command{{std::string("./") + fuzzer, "-timeout=60", "-malloc_limit_mb=4096",
                            "-detect_leaks=0", "-verbosity=0", "-print_funcs=0",
                            // A signal from outside then shows as one.
                            "-handle_int=0", "-handle_term=0", "-handle_xfsz=0",
                            // How often an edge ran says little but how many iterations there were.
                            "-use_counters=0", "-entropic=0", "-mutate_depth=1", "-reduce_inputs=0"},
                           environment_for(hunt),
                           folder};
  // A closed step is shrunk where it is found, and each of its runs has a time limit of its own.
  if (hunt.steps) command.arguments.emplace_back("-timeout=0");
  if (std::string_view(fuzzer) != kSanitizedFuzzer) {
    command.arguments.emplace_back("-rss_limit_mb=4096");
    // The minimiser aborts at every step, and nobody reads those stack traces.
    if (!hunt.pinned.empty()) command.environment["UBSAN_OPTIONS"] = "symbolize=0";
    return command;
  }
  // libFuzzer hands freed memory back to the system only without a limit of its own, so ASan has the limit. A
  // small quarantine keeps the campaign's own memory flat. A real CUDA driver needs the shadow gap.
  command.arguments.insert(command.arguments.end(), {"-rss_limit_mb=0", "-purge_allocator_interval=10"});
  command.environment["ASAN_OPTIONS"] =
      "quarantine_size_mb=16:malloc_context_size=2:detect_stack_use_after_return=0:protect_shadow_gap=0:"
      "allocator_may_return_null=1:hard_rss_limit_mb=4096";
  // No libFuzzer is running then, to report an abort.
  if (hunt.role == Hunt::Role::Recheck) command.environment["ASAN_OPTIONS"] += ":handle_abort=1";
  return command;
}

Process::Command rapidcheck_command(const Hunt& hunt, const std::filesystem::path& folder) {
  return {{sibling_program("leakloop"), "prop-worker"}, environment_for(hunt), folder};
}

}  // namespace leakloop::fuzz
