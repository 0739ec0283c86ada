#include "properties/model/horizon.h"

#include "properties/model/objects.h"

namespace leakloop::model {
namespace {

using loop::Figures;

constexpr int kRisingCycles = 3;
constexpr int kMaxCarriedVariables = 64;
constexpr std::size_t kMaxShapes = 64;

template <class Test>
bool for_all(int from, int to, Test test) {
  for (int iteration = to - 1; iteration >= from; --iteration) {
    if (!test(iteration)) return false;
  }
  return true;
}

/// The cycles it may take until the containers hold only what was made on the present course. A queue that
/// starts full of placeholders rises for that long, without any change in its length.
std::int64_t container_turnover(const loop::Heap& heap, int window_start, int last_cycle_start) {
  constexpr std::int64_t kShort = 16;
  std::int64_t total = 0;
  for (const loop::Object* object : heap.objects()) {
    const auto* entries = dynamic_cast<const loop::Sequence*>(object);
    if (entries == nullptr) continue;
    std::int64_t old = 0;
    std::int64_t recent = 0;
    for (std::int64_t i = 0; i < entries->size(); ++i) {
      const loop::Object* entry = (*entries)[i].hold.object();
      old += static_cast<int>(entry == nullptr || entry->born().iteration < window_start);
      recent += static_cast<int>(entry != nullptr && entry->born().iteration >= last_cycle_start);
    }
    // Entries that are all new may still be computed each from the one before.
    if (recent > 0) total = std::max(total, old / recent + std::min(recent, kShort));
  }
  return total;
}

/// Whether a variable can pass a graph on from one iteration to the next. Constants, functions and
/// parameters with plain gradients cannot.
bool may_relay(const loop::Slot& slot) {
  const auto has_changed = [](const Tensor& tensor) {
    return tensor.source.node || tensor.storage->born().iteration >= 0 ||
           (tensor.grad && tensor.grad->source.node);
  };
  if (slot.stored.iteration >= 0) return !slot.value.is_number();
  if (slot.value.is_tensor()) return has_changed(slot.value.as<Tensor>());
  return slot.value.is(loop::Type::Context);
}

}  // namespace

std::optional<Course> Horizon::observe(const Figures& figures) {
  history_.push_back(figures);
  if (!candidate_ && count() >= next_search_) search();
  return look();
}

void Horizon::search() {
  next_search_ = count() + 1 + count() / 16;
  for (int cycle = 1; 3 * cycle <= count(); ++cycle) {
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
  // A value can pass through each carried variable in turn, one cycle at a time, before anything levels off.
  int carried = 0;
  for (std::size_t i = 0; i < interpreter_.variables().fields.size(); ++i) {
    carried +=
        static_cast<int>(interpreter_.is_carried(i) && may_relay(interpreter_.variables().fields[i].second));
  }
  const auto after = [&](std::int64_t cycles) {
    return static_cast<int>(std::min<std::int64_t>(count() + cycles * cycle, 1 << 30));
  };
  const std::int64_t turnover = container_turnover(interpreter_.heap(), from, count() - cycle);
  candidate.containers_deadline = after(std::max<std::int64_t>(turnover - kRisingCycles, 0));
  candidate.deadline = after(turnover + std::min(carried, kMaxCarriedVariables) + (rising ? 0 : 2));
  candidate_ = std::move(candidate);
}

std::optional<Course> Horizon::look() {
  if (!candidate_ || count() < candidate_->next_look) return std::nullopt;
  Candidate& candidate = *candidate_;
  const int cycle = candidate.cycle;
  candidate.next_look = count() + cycle;
  const bool on_course =
      decides_alike(cycle, count() - 3 * cycle) &&
      (candidate.rising ? rises(cycle, count() - 2 * cycle) : is_flat(cycle, count() - 2 * cycle));
  std::optional<Course> course;
  if (on_course) {
    const bool recurs = !candidate.rising && candidate.shapes.size() < kMaxShapes &&
                        !candidate.shapes.insert(loop::shape_of(interpreter_.variables())).second;
    if (!recurs && count() < candidate.deadline) return std::nullopt;
    course = course_of(candidate);
  }
  candidate_.reset();
  return course;
}

std::optional<Course> Horizon::best_effort() const {
  if (!candidate_ || !candidate_->rising || count() < candidate_->containers_deadline) return std::nullopt;
  return rises(candidate_->cycle, candidate_->from) ? course_of(*candidate_) : std::nullopt;
}

bool Horizon::decides_alike(int cycle, int from) const {
  const loop::Gaps& gaps = interpreter_.gaps();
  return for_all(from + cycle, count(), [&](int t) { return gaps.repeats(t - cycle, t); }) &&
         for_all(from + 2 * cycle, count(),
                 [&](int t) { return gaps.counters_keep_course(t - 2 * cycle, t - cycle, t); });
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
