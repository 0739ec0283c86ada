// libFuzzer's entry points for the fuzzer whose inputs are loops. Both the fast and the sanitized build have
// them.

#include "fuzz/mutations/mutator.h"
#include "fuzz/search/guided_search.h"
#include "properties/plumbing/process.h"

// The linker defines these around the compiler's edge counters.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" __attribute__((weak)) std::uint8_t __start___sancov_cntrs[], __stop___sancov_cntrs[];
// NOLINTEND(bugprone-reserved-identifier)

namespace leakloop::fuzz {
namespace {

/// libFuzzer treats these like edge counters.
__attribute__((used, section("__libfuzzer_extra_counters"))) std::array<std::uint8_t, 1 << 16>
    ownership_counters;
/// The same for the lines and the pairs of node types that closed steps reach.
__attribute__((used, section("__libfuzzer_extra_counters"))) std::array<std::uint8_t, 1 << 17> step_counters;

GuidedSearch& search() {
  static GuidedSearch instance(Hunt::from_environment(),
                               {{__start___sancov_cntrs, __stop___sancov_cntrs}, ownership_counters},
                               {{}, step_counters});
  return instance;
}

/// While minimising, libFuzzer passes the old size with a shorter mutant, so mutants end in null bytes.
std::string_view text_of(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  return text.substr(0, text.find('\0'));
}

std::size_t deliver(const std::string& mutant, std::uint8_t* out, std::size_t old_size) {
  if (mutant.empty()) return 0;
  std::fill_n(out, old_size, 0);
  std::ranges::copy(mutant, out);
  return mutant.size();
}

/// Takes the place of libFuzzer's own loop, until the driver has no more to check.
[[noreturn]] void recheck_loops() {
  LineReader requests;
  while (const std::optional<std::string> line = requests.wait_for_line(kEventDescriptor)) {
    search().test(decode_loop(*line));
    write_all(kEventDescriptor, "\n");
  }
  std::exit(0);
}

}  // namespace
}  // namespace leakloop::fuzz

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  using namespace leakloop::fuzz;
  if (Hunt::from_environment().role == Hunt::Role::Recheck) recheck_loops();
  // The target is opened here, where libFuzzer neither times it nor measures its coverage.
  reporting_errors(search);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace leakloop::fuzz;
  bool may_keep = false;
  reporting_errors([&] { may_keep = search().test(text_of(data, size)); });
  return may_keep ? 0 : -1;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  using namespace leakloop::fuzz;
  const std::string_view text = text_of(data, size);
  const bool is_minimising = size > max_size && !text.empty();
  if (is_minimising) return deliver(reduce(text, std::min(max_size, text.size() - 1), seed), data, size);
  std::string next;
  reporting_errors([&] { next = search().next_input(text, max_size, seed); });
  return deliver(next, data, size);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* first, std::size_t first_size,
                                                 const std::uint8_t* second, std::size_t second_size,
                                                 std::uint8_t* out, std::size_t max_size, unsigned seed) {
  using namespace leakloop::fuzz;
  if (first_size > max_size) return 0;  // libFuzzer is minimising
  return deliver(
      search().cross_over(text_of(first, first_size), text_of(second, second_size), max_size, seed), out, 0);
}
