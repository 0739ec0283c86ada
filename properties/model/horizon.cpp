#include "properties/model/horizon.h"

#include "properties/model/delays.h"

namespace leakloop::model {
namespace {

using loop::Figures;

constexpr int kRisingCycles = 3;
constexpr int kMaxRelays = 64;
constexpr std::size_t kMaxShapes = 64;
/// A loop whose decisions cannot be predicted is run for this long in case it starts to grow; and one that
/// grows is watched for this many cycles in case it stops.
constexpr int kIterationsWithoutProof = 4096;
constexpr int kRisingCyclesWithoutProof = 128;
/// Work that keeps multiplying is watched until it rises by this much from one cycle to the next.
constexpr std::int64_t kRunawayWork = 100'000;

template <class Test>
bool for_all(int from, int to, Test test) {
  for (int iteration = to - 1; iteration >= from; --iteration) {
    if (!test(iteration)) return false;
  }
  return true;
}

}  // namespace

std::optional<Course> Horizon::observe(const Figures& figures) {
  history_.push_back(figures);
  work_.push_back(interpreter_.work());
  if (!candidate_ && count() >= next_search_) search();
  return look();
}

void Horizon::search() {
  next_search_ = count() + 1 + count() / 16;
  for (int cycle = 1; 3 * cycle <= count(); ++cycle) {
    const loop::Gaps& gaps = interpreter_.gaps();
    const std::uint64_t outcomes = gaps.outcomes(count() - cycle, count());
    if (outcomes != gaps.outcomes(count() - 2 * cycle, count() - cycle) ||
        outcomes != gaps.outcomes(count() - 3 * cycle, count() - 2 * cycle))
      continue;
    const int flat_from = count() - 3 * cycle;
    const int rising_from = count() - (kRisingCycles + 1) * cycle;
    if (decides_alike(cycle, flat_from) && is_flat(cycle, flat_from + cycle)) {
      propose(cycle, flat_from, false);
    } else if (rising_from >= 0 && decides_alike(cycle, rising_from) && rises(cycle, rising_from)) {
      propose(cycle, rising_from, true);
    }
    if (candidate_) return;
  }
}

void Horizon::propose(int cycle, int from, bool rising) {
  Candidate candidate{.cycle = cycle, .from = from, .rising = rising, .next_look = count()};
  if (!course_of(candidate)) return;
  const Delays delays = delays_of(interpreter_, from, count() - cycle);
  const auto after = [&](std::int64_t cycles) {
    return static_cast<int>(std::min<std::int64_t>(count() + cycles * cycle, 1 << 30));
  };
  candidate.containers_deadline = after(std::max<std::int64_t>(delays.turnover - kRisingCycles, 0));
  candidate.deadline =
      after(delays.turnover + std::min(delays.relays, kMaxRelays) + (rising ? 0 : 2 + delays.unread));
  candidate_ = std::move(candidate);
  proof_.emplace(interpreter_);
}

std::optional<Course> Horizon::look() {
  if (!candidate_ || count() < candidate_->next_look) return std::nullopt;
  Candidate& candidate = *candidate_;
  const int cycle = candidate.cycle;
  candidate.next_look = count() + cycle;
  const bool on_course =
      decides_alike(cycle, count() - 3 * cycle) &&
      (candidate.rising ? rises(cycle, count() - 2 * cycle) : is_flat(cycle, count() - 2 * cycle));
  if (on_course && (!is_decided(candidate) || (!candidate.rising && multiplies_work(cycle))))
    return std::nullopt;
  const std::optional<Course> course = on_course ? course_of(candidate) : std::nullopt;
  candidate_.reset();
  return course;
}

bool Horizon::is_decided(Candidate& candidate) {
  using enum StateProof::Result;
  if (!proof_) return count() >= candidate.deadline;
  // A rising heap is costly to walk, so its proof waits until the last cycle before the deadline.
  if (candidate.rising && count() + candidate.cycle < candidate.deadline) return false;
  const StateProof::Result result = proof_->observe(candidate.cycle);
  if (result == Failed && candidate.rising) {
    const std::int64_t wait = (kRisingCyclesWithoutProof + proof_->size()) * candidate.cycle;
    candidate.deadline = static_cast<int>(std::min<std::int64_t>(count() + wait, 1 << 30));
    proof_.reset();
  } else if (result == Failed) {
    // What is irregular now may only be settling.
    if (count() >= kIterationsWithoutProof + proof_->size() * candidate.cycle) {
      given_up_ = fmt::format(
          "nothing has grown in {} iterations, but a decision depends on a number that does not change by "
          "the same amount in each",
          count());
    }
    next_search_ = count() + count() / 2;
    candidate_.reset();
    return false;
  }
  if (result != Holds) candidate.shapes.clear();
  const bool recurs = !candidate.rising && candidate.shapes.size() < kMaxShapes &&
                      !candidate.shapes.insert(loop::shape_of(interpreter_.variables())).second;
  return result == Holds && (recurs || count() >= candidate.deadline);
}

std::optional<Course> Horizon::best_effort() const {
  if (!candidate_ || !candidate_->rising || count() < candidate_->containers_deadline) return std::nullopt;
  return rises(candidate_->cycle, candidate_->from) ? course_of(*candidate_) : std::nullopt;
}

bool Horizon::decides_alike(int cycle, int from) const {
  const loop::Gaps& gaps = interpreter_.gaps();
  return for_all(from + cycle, count(), [&](int t) { return gaps.repeats(t - cycle, t); }) &&
         for_all(from + 2 * cycle, count(), [&](int t) {
           return gaps.counters_keep_course(t - 2 * cycle, t - cycle, t) &&
                  gaps.keep_widening(t - 2 * cycle, t - cycle, t);
         });
}

/// The figures count only tensors. A list or a string that doubles shows in the work of copying it.
bool Horizon::multiplies_work(int cycle) {
  const auto work = [&](int cycles_ago) {
    return work_[count() - cycles_ago * cycle] - work_[count() - (cycles_ago + 1) * cycle];
  };
  if (work(0) <= work(1)) return false;
  if (count() <= 3 * cycle) return true;  // The first cycle's work includes the set-up's.
  const std::int64_t rise = work(0) - work(1);
  if (4 * rise <= 5 * (work(1) - work(2))) return false;
  if (rise > kRunawayWork) {
    given_up_ = fmt::format(
        "no tensor piles up, but the loop's work multiplies, as it does when a list doubles: iteration {} "
        "took {} steps",
        count() - 1, work_[count()] - work_[count() - 1]);
  }
  return true;
}

bool Horizon::is_flat(int cycle, int from) const {
  return for_all(from + cycle, count(), [&](int t) { return history_[t] == history_[t - cycle]; });
}

bool Horizon::rises(int cycle, int from) const {
  // Not at every point of the cycle: what grows may be dropped again within it, and rebuilt larger.
  return std::ranges::any_of(std::array{&Figures::bytes, &Figures::nodes, &Figures::hooks}, [&](auto figure) {
    for (int end = count(); end - 2 * cycle >= from; end -= cycle) {
      if (for_all(end - cycle, end, [&](int t) { return rise(t, cycle).*figure <= 0; })) return false;
      if (!for_all(end - cycle, end, [&](int t) { return rise(t, cycle).*figure >= 0; })) return false;
    }
    return true;
  });
}

std::optional<Course> Horizon::course_of(const Candidate& candidate) const {
  const int cycle = candidate.cycle;
  Course course{.period = cycle, .cycle = cycle, .settled = candidate.from + cycle};
  const auto repeats_after = [&](int period, int cycles) {
    const int from = count() - cycles * cycle;
    return for_all(from + period, count(), [&](int t) {
      return candidate.rising ? rise(t, 1) == rise(t - period, 1) : history_[t] == history_[t - period];
    });
  };
  if (candidate.rising) {
    course.growth = Course::Growth::Linear;
    const int from = count() - 2 * cycle;
    if (!for_all(from, count(), [&](int t) { return rise(t, cycle) == rise(t - cycle, cycle); })) {
      if (!for_all(from, count(), [&](int t) { return !rise(t - cycle, cycle).exceeds(rise(t, cycle)); }))
        return std::nullopt;
      for (const int end : {count() - cycle, count()}) {
        if (for_all(end - cycle, end, [&](int t) { return rise(t, cycle) == rise(t - cycle, cycle); }))
          return std::nullopt;
      }
      course.growth = Course::Growth::Faster;
      return course;
    }
  }
  for (int period = 1; period < cycle; ++period) {
    if (cycle % period == 0 && repeats_after(period, 2))
      return Course{course.growth, period, cycle, course.settled};
  }
  return course;
}

}  // namespace leakloop::model
