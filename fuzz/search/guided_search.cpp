#include "fuzz/search/guided_search.h"

#include "properties/loop/parser.h"

namespace leakloop::fuzz {
namespace {

/// Stored loops get at most one in this many of the loops, and of the work.
constexpr int kReplayShare = 3;

/// A campaign begins with this many independent loops, which it does not trim. They find shallow bugs
/// soonest, and give the corpus a broad base.
constexpr int kOpeningLoops = 400;
/// Later, one input in this many still is one, whatever it yields: a bug may lie where no feature leads.
constexpr int kIndependentShare = 6;
/// libFuzzer offers crossover for half of its inputs, and closed steps take one offer in this many.
constexpr int kStepCrossoverShare = 8;
/// Trimming gives up after this many smaller loops have failed, or at this size.
constexpr int kTrims = 5;
constexpr std::size_t kSmallEnoughBytes = 300;

// Work is counted in operations rather than seconds, so that a seed decides the campaign.
constexpr std::int64_t kElementsPerOperation = 10'000;
constexpr std::int64_t kWorkOfAnyInput = 100;
/// A corpus loop that takes more work than this is mutated less often, in proportion.
constexpr std::int64_t kUsualWork = 200;

std::int64_t work_of(const Report& report) {
  const loop::Usage& usage = report.prediction.trace.last;
  return kWorkOfAnyInput + usage.operations + usage.elements / kElementsPerOperation;
}

std::size_t key_of(std::string_view text) { return std::hash<std::string_view>()(text); }

}  // namespace

GuidedSearch::GuidedSearch(const Hunt& hunt, Coverage of_loops, Coverage of_steps)
    : hunter_(hunt), coverage_(std::move(of_loops)), stored_(hunt.corpus, hunt.seed) {
  if (hunt.steps) steps_.emplace(hunter_, std::move(of_steps), stored_);
  hunter_.message().stored = stored_.initial_size();
  if (hunt.has_loops) hunter_.message().progress.mutators.resize(mutator_names().size());
}

bool GuidedSearch::is_opening() { return hunter_.message().progress.loops < kOpeningLoops; }

bool GuidedSearch::is_turn_of_steps() {
  return steps_ && !trimming_ && (steps_->is_trimming() || hunter_.is_turn_of_steps());
}

std::string GuidedSearch::input_for(const StoredLoop& stored) const {
  const Hunt& hunt = hunter_.hunt();
  if (!stored.is_step() && hunt.has_loops) return stored.input;
  if (stored.is_step() && steps_) return steps_->input_for(stored);
  throw loop::Refusal({1, 1}, stored.is_step() ? "this campaign checks no closed steps"
                                               : "this campaign checks only closed steps");
}

bool GuidedSearch::is_turn_of_stored_loop() {
  const Progress& progress = hunter_.message().progress;
  return kReplayShare * (progress.replayed + 1) <= progress.loops + 1 && kReplayShare * replay_work_ <= work_;
}

std::string GuidedSearch::next_input(std::string_view parent, std::size_t max_size, std::uint64_t seed) {
  if (hunter_.is_done()) {
    if (trimming_) keep(std::move(*trimming_));
    if (steps_) steps_->finish();
    hunter_.finish();
    std::exit(0);
  }
  hunter_.report();
  if (is_turn_of_stored_loop() && !(trimming_ && trimming_->trims_left == 0) &&
      !(steps_ && steps_->is_trimming())) {
    const auto skip = [&](const std::string& problem) { hunter_.message().skipped.push_back(problem); };
    std::optional<std::string> stored =
        stored_.take([&](const StoredLoop& each) { return input_for(each); }, skip);
    is_replaying_ = stored.has_value();
    if (stored) return std::move(*stored);
  }
  if (trimming_) return trim(seed);
  if (is_turn_of_steps()) return steps_->next_input(parent, "", seed);
  max_size = std::min(max_size, kMaxInputBytes);
  if (is_opening() || seed % kIndependentShare == 0) return hand_over(mutator_.mutate("", max_size, seed));
  if (parent.starts_with(kStepLine)) return "\n";
  generate::Random random(seed);
  const auto costly = work_of_costly_.find(key_of(parent));
  if (costly != work_of_costly_.end() && std::cmp_greater(random.below(costly->second), kUsualWork))
    return "\n";
  return hand_over(mutator_.mutate(parent, max_size, random.next()));
}

std::string GuidedSearch::cross_over(std::string_view parent, std::string_view donor, std::size_t max_size,
                                     std::uint64_t seed) {
  if (hunter_.is_done() || trimming_) return "";
  if (is_turn_of_steps())
    return steps_->is_trimming() || seed % kStepCrossoverShare != 0 ? ""
                                                                    : steps_->next_input(parent, donor, seed);
  if (is_opening() || parent.starts_with(kStepLine) || work_of_costly_.contains(key_of(parent))) return "";
  return hand_over(mutator_.cross_over(parent, donor, std::min(max_size, kMaxInputBytes), seed));
}

std::string GuidedSearch::trim(std::uint64_t seed) {
  if (trimming_->loop.loop.size() <= kSmallEnoughBytes) trimming_->trims_left = 0;
  if (trimming_->trims_left > 0) pending_ = mutator_.trim(trimming_->loop.loop, seed);
  trimming_->trims_left = pending_ ? trimming_->trims_left - 1 : 0;
  return pending_ ? pending_->text : trimming_->loop.loop;
}

void GuidedSearch::keep(Candidate candidate) {
  coverage_.claim(candidate.gain);
  stored_.exclude(candidate.loop.loop);
  mutator_.note_rare_sites(candidate.loop.loop, std::move(candidate.gain.sites));
  if (candidate.work > kUsualWork) work_of_costly_[key_of(candidate.loop.loop)] = candidate.work;
  hunter_.message().kept.push_back(std::move(candidate.loop));
}

std::string GuidedSearch::hand_over(std::optional<Input> input) {
  pending_ = std::move(input);
  return pending_ ? pending_->text : "";
}

bool GuidedSearch::test(std::string_view text) {
  std::optional<Input> input = std::exchange(pending_, std::nullopt);
  const bool is_stored = std::exchange(is_replaying_, false);
  if (trimmed(text).size() <= 1) return false;
  if (trimming_ && !input && text == trimming_->loop.loop) {
    keep(*std::exchange(trimming_, std::nullopt));
    return true;
  }
  try {
    if (steps_ && text.starts_with(kStepLine)) return steps_->test(text, is_stored);
    if (const std::string& pinned = hunter_.hunt().pinned; !pinned.empty()) {
      report_finding(hunter_.re_examine(loop::compile_text(text), pinned), std::string(text));
      return false;
    }
    if (!input || input->text != text) input = {std::string(text), generate::predict(loop::parse(text))};
    return check_input(*input, is_stored);
  } catch (const loop::Refusal&) {
    return false;
  }
}

bool GuidedSearch::check_input(Input& input, bool is_stored) {
  const generate::FormUses uses = generate::form_uses(input.specimen);
  features_.clear();
  const Report report =
      hunter_.examine(input.specimen.program, std::move(input.specimen.prediction), &features_);
  report_finding(report, input.text);

  Progress& progress = hunter_.message().progress;
  const std::int64_t work = work_of(report);
  work_ += work;
  replay_work_ += is_stored ? work : 0;
  progress.replayed += is_stored ? 1 : 0;

  bool may_keep = report.expected != Verdict::Undecided;
  if (!hunter_.hunt().feedback) {
    may_keep &= progress.loops % kBlindKeepShare == 0;
    features_ = {{mix(progress.loops, 0)}};
  }
  Coverage::Gain gain = may_keep ? coverage_.measure(features_) : Coverage::Gain();
  const bool is_trim = trimming_ && !input.mutators.empty();
  const bool is_kept = gain.size() >= (is_trim ? trimming_->gain.size() : 1);

  hunter_.count_forms(uses, is_kept);
  for (const int mutator : input.mutators) {
    progress.mutators[mutator] += {1, uses.dropped.empty() ? 0 : 1, report.error ? 1 : 0, is_kept ? 1 : 0};
  }
  const bool is_guided_mutant = !input.mutators.empty() && hunter_.hunt().feedback;
  if (is_guided_mutant && !is_trim && !is_opening())
    mutator_.learn(input.mutators, uses.emitted, work, is_kept);
  if (!is_kept) return hunter_.hunt().role == Hunt::Role::Coverage;

  Candidate candidate{{input.text, report.expected, is_stored, !gain.edges.empty()},
                      std::move(gain),
                      work,
                      is_trim ? trimming_->trims_left + 1 : kTrims};
  if (is_guided_mutant && !is_opening()) {
    trimming_ = std::move(candidate);  // see Note [Trimming]
    return false;
  }
  keep(std::move(candidate));
  return true;
}

void GuidedSearch::report_finding(const Report& report, const std::string& text) {
  if (!hunter_.is_new_finding(report)) return;
  if (hunter_.hunt().role == Hunt::Role::Bare) {
    fmt::print(stderr, "leakloop: {}: {}\nDEDUP_TOKEN: {}\n", name_of(report.verdict), report.message,
               report.signature);
    std::abort();
  }
  hunter_.announce(report, text);
}

}  // namespace leakloop::fuzz
