#include "fuzz/search/guided_search.h"

#include "fuzz/search/loop_language.h"
#include "fuzz/search/step_language.h"

namespace leakloop::fuzz {
namespace {

/// Stored inputs get at most one in this many of the inputs, and of the work.
constexpr int kReplayShare = 3;
/// Without feedback, one input in this many joins the corpus, which is about as many as do with it.
constexpr int kBlindKeepShare = 12;
/// libFuzzer chooses again when it is given this.
constexpr const char* kNoInput = "\n";

std::size_t key_of(std::string_view text) { return std::hash<std::string_view>()(text); }

}  // namespace

GuidedSearch::GuidedSearch(const Hunt& hunt, Coverage of_loops, Coverage of_steps)
    : hunter_(hunt),
      loops_{std::move(of_loops)},
      steps_{std::move(of_steps)},
      stored_(hunt.corpus, hunt.seed) {
  if (hunt.has_loops) loops_.language = std::make_unique<LoopLanguage>(hunter_, true);
  if (hunt.steps) steps_.language = std::make_unique<StepLanguage>(hunter_);
  hunter_.message().stored = stored_.initial_size();
}

std::string GuidedSearch::input_for(const StoredLoop& stored) {
  if (const Lane& lane = stored.is_step() ? steps_ : loops_; lane.language)
    return lane.language->input_for(stored);
  throw loop::Refusal({1, 1}, stored.is_step() ? "this campaign checks no closed steps"
                                               : "this campaign checks only closed steps");
}

bool GuidedSearch::is_turn_of_stored_input() {
  const Progress& progress = hunter_.message().progress;
  return kReplayShare * (progress.replayed + 1) <= progress.loops + 1 &&
         kReplayShare * loops_.replay_work <= loops_.work && !(trimming_ && trimming_->is_final);
}

std::string GuidedSearch::next_input(std::string_view parent, std::size_t max_size, std::uint64_t seed) {
  if (loops_.language) loops_.language->conclude();
  if (hunter_.is_done()) {
    if (trimming_) keep(std::move(*trimming_));
    hunter_.finish();
    std::exit(0);
  }
  hunter_.report();
  if (is_turn_of_stored_input()) {
    const auto skip = [&](const std::string& problem) { hunter_.message().skipped.push_back(problem); };
    std::optional<std::string> stored =
        stored_.take([&](const StoredLoop& each) { return input_for(each); }, skip);
    is_replaying_ = stored.has_value();
    if (stored) return std::move(*stored);
  }
  if (trimming_) return next_trim(seed);
  Lane& lane = lane_in_turn();
  const Language::Tuning tuning = lane.language->tuning();
  if (lane.is_opening() || !lane.has_corpus || seed % tuning.independent_share == 0)
    return lane.language->mutate("", max_size, seed);
  if (&lane_of(parent) != &lane) return kNoInput;
  generate::Random random(seed);
  const auto costly = lane.work_of_costly.find(key_of(parent));
  if (costly != lane.work_of_costly.end() &&
      std::cmp_greater(random.below(costly->second), tuning.usual_work))
    return kNoInput;
  return lane.language->mutate(parent, max_size, random.next());
}

std::string GuidedSearch::cross_over(std::string_view parent, std::string_view donor, std::size_t max_size,
                                     std::uint64_t seed) {
  Lane& lane = lane_in_turn();
  if (hunter_.is_done() || trimming_ || lane.is_opening() || &lane_of(parent) != &lane ||
      lane.work_of_costly.contains(key_of(parent)) || steps_.work_of_costly.contains(key_of(donor)))
    return "";
  return lane.language->cross_over(parent, donor, max_size, seed);
}

std::string GuidedSearch::next_trim(std::uint64_t seed) {
  const std::string smaller = trimming_->is_final ? ""
                                                  : trimming_->lane->language->trim(
                                                        trimming_->input, trimming_->failed_trims++, seed);
  trimming_->is_final = smaller.empty();
  return trimming_->is_final ? trimming_->input : smaller;
}

void GuidedSearch::keep(Candidate candidate) {
  Lane& lane = *candidate.lane;
  lane.coverage.claim(candidate.gain);
  lane.has_corpus = true;
  stored_.exclude(candidate.trial.stored.loop);
  lane.language->keep(candidate.input, std::move(candidate.gain.sites));
  if (candidate.trial.work > lane.language->tuning().usual_work)
    lane.work_of_costly[key_of(candidate.input)] = candidate.trial.work;
  hunter_.message().kept.push_back(std::move(candidate.trial.stored));
}

bool GuidedSearch::test(std::string_view text) {
  const bool is_stored = std::exchange(is_replaying_, false);
  if (trimmed(text).size() <= 1 || !lane_of(text).language) return false;
  if (trimming_ && trimming_->is_final && text == trimming_->input) {
    keep(*std::exchange(trimming_, std::nullopt));
    return true;
  }
  try {
    return check(lane_of(text), text, is_stored);
  } catch (const loop::Refusal&) {
    return false;
  }
}

bool GuidedSearch::check(Lane& lane, std::string_view input, bool is_stored) {
  const Hunt& hunt = hunter_.hunt();
  Trial trial = lane.language->check(input);
  ++lane.checked;
  lane.work += trial.work;
  lane.replay_work += is_stored ? trial.work : 0;
  hunter_.message().progress.replayed += is_stored ? 1 : 0;
  if (!hunt.feedback) {
    trial.may_be_kept &= lane.checked % kBlindKeepShare == 0;
    trial.features = {{mix(lane.checked, 0)}};
  }
  Coverage::Gain gain = trial.may_be_kept ? lane.coverage.measure(trial.features) : Coverage::Gain();
  const bool is_trim = trimming_ && !is_stored;
  const bool has_gained = gain.size() >= (is_trim ? trimming_->gain.size() : 1);
  lane.language->note_gain(has_gained, is_trim);
  if (!has_gained) return hunt.role == Hunt::Role::Coverage;

  trial.stored.is_stored = is_stored;
  trial.stored.adds_edges = !gain.edges.empty();
  const bool is_trimmed =
      is_trim || (trial.is_worth_trimming && hunt.feedback && !is_stored && !lane.is_opening());
  Candidate candidate{&lane, std::string(input), std::move(trial), std::move(gain),
                      is_trim ? trimming_->failed_trims - 1 : 0};
  if (is_trimmed) {
    trimming_ = std::move(candidate);  // see Note [Trimming]
    return false;
  }
  keep(std::move(candidate));
  return true;
}

}  // namespace leakloop::fuzz
