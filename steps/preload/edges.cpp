// Receives the callbacks of SanitizerCoverage from an extension that was built with it. Each edge is a
// feature, and so is each outcome of a comparison. What was compared goes to the search, which tries it as an
// operand.

#include <link.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "properties/plumbing/hash.h"
#include "steps/preload/ledger.h"

namespace leakloop::preload {
namespace {

enum class Event : std::uint8_t { Edge, Less, Equal, Greater };

/// Larger numbers are addresses and hashes, and smaller ones are flags.
constexpr std::int64_t kMaxCompared = 1 << 24, kMaxFlag = 2;
/// A loop compares its counter again and again.
constexpr std::uint8_t kMaxComparisonsAtAPlace = 2;

// The threads of a kernel may race on these, which can only lose an event.
bool is_following_edges = false;
std::array<std::uint8_t, 1U << 18U> hits;
std::array<std::pair<Address, Event>, 1U << 14U> events;
std::array<std::array<std::int64_t, 3>, 512>
    compared;  ///< the place, and later its feature; and the two numbers
std::size_t event_count = 0, compared_count = 0;
std::array<std::span<std::uint8_t>, 64> inline_counters;

std::uint8_t& hits_of(Address place, Event event) {
  return hits[mix(place, static_cast<std::uint64_t>(event)) % hits.size()];
}

/// Returns how often that has happened there before, up to a few times.
std::uint8_t note(const void* caller, Event event) {
  const auto place = std::bit_cast<Address>(caller);
  std::uint8_t& count = hits_of(place, event);
  if (const std::size_t next = event_count; count == 0) {
    if (next == events.size()) return kMaxComparisonsAtAPlace;
    events[next] = {place, event};
    event_count = next + 1;
  }
  return count < kMaxComparisonsAtAPlace ? count++ : count;
}

void note_edge(const void* caller) {
  if (is_following_edges) note(caller, Event::Edge);
}

void note_comparison(const void* caller, std::int64_t left, std::int64_t right) {
  const auto [low, high] = std::minmax(left, right);
  if (!is_following_edges || low < -kMaxCompared || high > kMaxCompared) return;
  const Event event = left == right ? Event::Equal : (left < right ? Event::Less : Event::Greater);
  const bool is_new = note(caller, event) < kMaxComparisonsAtAPlace;
  if (const std::size_t next = compared_count;
      is_new && left != right && (high > kMaxFlag || low < 0) && next < compared.size()) {
    compared[next] = {std::bit_cast<std::int64_t>(caller), left, right};
    compared_count = next + 1;
  }
}

/// A library lies at another address in each process, so a place counts from its library's start.
std::uint32_t feature_of(Address place, Event event) {
  struct Part {
    Address start, size, base;
    std::uint64_t name;
  };
  static std::vector<Part> parts;
  static Part last{};
  const auto has_place = [&](const Part& part) { return place - part.start < part.size; };
  if (!has_place(last) && std::ranges::none_of(parts, has_place)) {
    const auto add = [](dl_phdr_info* library, std::size_t /*size*/, void* /*unused*/) {
      const std::string_view name = library->dlpi_name;
      for (const auto& header : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
        parts.push_back({library->dlpi_addr + header.p_vaddr, header.p_memsz, library->dlpi_addr,
                         std::hash<std::string_view>()(name.substr(name.rfind('/') + 1))});
      }
      return 0;
    };
    parts.clear();
    dl_iterate_phdr(add, nullptr);
  }
  if (!has_place(last)) {
    const auto found = std::ranges::find_if(parts, has_place);
    last = found != parts.end() ? *found : Part{};
  }
  return static_cast<std::uint32_t>(
      mix(mix(last.name, place - last.base), static_cast<std::uint64_t>(event)));
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

void leakloop_start_edges() {
  for (const std::span counters : inline_counters) std::ranges::fill(counters, 0);
  event_count = compared_count = 0;
  is_following_edges = true;
}

/// Points `features` to what was reached, and returns how many there are.
std::size_t leakloop_stop_edges(const std::uint32_t** features) {
  const Unseen unseen;
  static std::vector<std::uint32_t> reached;
  is_following_edges = false;
  reached.clear();
  for (const auto& [place, event] : std::span(events).first(event_count)) {
    hits_of(place, event) = 0;
    reached.push_back(feature_of(place, event));
  }
  for (const std::span counters : inline_counters) {
    for (const std::uint8_t& counter : counters) {
      if (counter != 0) reached.push_back(feature_of(std::bit_cast<Address>(&counter), Event::Edge));
    }
  }
  for (auto& [place, left, right] : std::span(compared).first(compared_count))
    place = feature_of(place, left < right ? Event::Less : Event::Greater);
  *features = reached.data();
  return reached.size();
}

/// Points `numbers` to the comparisons, and returns how many numbers there are.
std::size_t leakloop_read_comparisons(const std::int64_t** numbers) {
  *numbers = compared[0].data();
  return 3 * compared_count;
}

void __sanitizer_cov_trace_pc() { note_edge(__builtin_return_address(0)); }
void __sanitizer_cov_trace_pc_guard(std::uint32_t* guard) { note_edge(guard); }

void __sanitizer_cov_8bit_counters_init(std::uint8_t* start, std::uint8_t* end) {
  const auto unused = std::ranges::find_if(
      inline_counters, [&](std::span<std::uint8_t> each) { return each.empty() || each.data() == start; });
  if (unused != inline_counters.end()) *unused = {start, end};
}

#define LEAKLOOP_COMPARISONS(bytes, Integer)                                 \
  void __sanitizer_cov_trace_cmp##bytes(Integer left, Integer right) {       \
    note_comparison(__builtin_return_address(0), left, right);               \
  }                                                                          \
  void __sanitizer_cov_trace_const_cmp##bytes(Integer left, Integer right) { \
    note_comparison(__builtin_return_address(0), left, right);               \
  }
LEAKLOOP_COMPARISONS(1, std::uint8_t)
LEAKLOOP_COMPARISONS(2, std::int16_t)
LEAKLOOP_COMPARISONS(4, std::int32_t)
LEAKLOOP_COMPARISONS(8, std::int64_t)

/// The table has the number of cases, their width, and then the cases.
void __sanitizer_cov_trace_switch(std::int64_t value, const std::int64_t* table) {
  for (const std::int64_t& label : std::span(table + 2, table[0])) note_comparison(&label, value, label);
}

// An extension may call these too, and they tell nothing of use.
void __sanitizer_cov_trace_pc_guard_init() {}
void __sanitizer_cov_pcs_init() {}
void __sanitizer_cov_trace_pc_indir() {}
void __sanitizer_cov_trace_cmpf() {}
void __sanitizer_cov_trace_cmpd() {}
void __sanitizer_cov_trace_div4() {}
void __sanitizer_cov_trace_div8() {}
void __sanitizer_cov_trace_gep() {}
[[gnu::tls_model("initial-exec")]] thread_local Address __sancov_lowest_stack;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace leakloop::preload
