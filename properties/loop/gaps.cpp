#include "properties/loop/gaps.h"

#include <algorithm>

#include "properties/plumbing/hash.h"

namespace leakloop::loop {
namespace {

constexpr int kSeparateDecisions = 24;

template <class T>
std::span<const T> of_iteration(const std::vector<T>& all, const std::vector<std::size_t>& starts,
                                int iteration) {
  return std::span(all).subspan(starts[iteration], starts[iteration + 1] - starts[iteration]);
}

}  // namespace

void Gaps::note(int site, std::int64_t a, std::int64_t b) {
  Site& state = sites_[site];
  if (state.epoch != epoch_) state = {epoch_, 0, 0};
  if (state.count < kSeparateDecisions) {
    ++state.count;
    state.last = gaps_.size();
    gaps_.push_back({.site = site});
  }
  Gap& gap = gaps_[state.last];
  gap.tie |= a == b;
  if (a == b) return;
  const std::uint64_t width =
      static_cast<std::uint64_t>(std::max(a, b)) - static_cast<std::uint64_t>(std::min(a, b));
  std::uint64_t& side = a > b ? gap.above : gap.below;
  side = side == 0 ? width : std::min(side, width);
}

void Gaps::note_counter(int variable, std::int64_t value) { counters_.push_back({variable, value}); }

void Gaps::end_iteration() {
  std::uint64_t outcome = 0;
  for (const Gap& gap : std::span(gaps_).subspan(gap_starts_.back()))
    outcome =
        mix(outcome, 8 * gap.site + (gap.tie ? 4 : 0) + (gap.above > 0 ? 2 : 0) + (gap.below > 0 ? 1 : 0));
  outcome_sums_.push_back(outcome_sums_.back() + outcome);
  gap_starts_.push_back(gaps_.size());
  counter_starts_.push_back(counters_.size());
  ++epoch_;
}

void Gaps::discard() {
  gaps_.resize(gap_starts_.back());
  ++epoch_;
}

bool Gaps::repeats(int earlier, int later) const {
  const auto holds = [](std::uint64_t before, std::uint64_t now) {
    return (before == 0) == (now == 0) && now >= before;
  };
  return std::ranges::equal(of_iteration(gaps_, gap_starts_, earlier),
                            of_iteration(gaps_, gap_starts_, later), [&](const Gap& before, const Gap& now) {
                              return before.site == now.site && before.tie == now.tie &&
                                     holds(before.above, now.above) && holds(before.below, now.below);
                            });
}

bool Gaps::keep_widening(int first, int second, int third) const {
  const auto a = of_iteration(gaps_, gap_starts_, first);
  const auto b = of_iteration(gaps_, gap_starts_, second);
  const auto c = of_iteration(gaps_, gap_starts_, third);
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (const auto side : {&Gap::above, &Gap::below}) {
      if (c[i].*side - b[i].*side < b[i].*side - a[i].*side) return false;
    }
  }
  return true;
}

bool Gaps::counters_keep_course(int first, int second, int third) const {
  const auto a = of_iteration(counters_, counter_starts_, first);
  const auto b = of_iteration(counters_, counter_starts_, second);
  const auto c = of_iteration(counters_, counter_starts_, third);
  if (a.size() != b.size() || b.size() != c.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i].variable != b[i].variable || b[i].variable != c[i].variable) return false;
    if ((a[i].value <=> b[i].value) != (b[i].value <=> c[i].value)) return false;
  }
  return true;
}

}  // namespace leakloop::loop
