#include "fuzz/campaign/upkeep.h"

#include <fstream>

#include "fuzz/campaign/programs.h"
#include "properties/corpus/files.h"
#include "properties/corpus/replay.h"
#include "steps/printer.h"
#include "steps/reader.h"
#include "steps/symptom.h"

namespace leakloop::fuzz {
namespace {

namespace fs = std::filesystem;

using Inputs = std::set<std::string>;

void write_inputs(const fs::path& folder, const Inputs& inputs) {
  fs::create_directory(folder);
  for (const std::string& input : inputs) {
    std::ofstream file(folder / hash_name(input), std::ios::binary);
    if (!(file << input).flush())
      throw std::system_error(errno, std::generic_category(), "cannot write in " + folder.string());
  }
}

/// Those of `candidates` that are worth adding to `base`. One that crashes the fuzzer is.
Inputs select_loops(const Inputs& base, const Inputs& candidates) {
  if (candidates.empty()) return {};
  const TemporaryFolder folder;
  write_inputs(folder.path() / "base", base);
  write_inputs(folder.path() / "candidates", candidates);
  fs::create_directory(folder.path() / "crashes");
  Process::Command command = fuzzer_command(kFastFuzzer, {.role = Hunt::Role::Coverage}, folder.path());
  command.arguments.insert(command.arguments.end(),
                           {"-merge=1", "-artifact_prefix=crashes/", "base", "candidates"});
  Process merging(command);
  if (!merging.wait()) throw std::runtime_error("libFuzzer's merge failed:\n" + merging.log());
  Inputs chosen;
  for (const char* part : {"base", "crashes"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder.path() / part)) {
      if (std::string input = read_source(entry.path()); !base.contains(input))
        chosen.insert(std::move(input));
    }
  }
  return chosen;
}

/// The same for closed steps, the shortest first. One that has a bug, or that cannot be run here, is kept.
Inputs select_steps(const Inputs& base, const Inputs& candidates, steps::Runner* runner) {
  if (runner == nullptr || candidates.empty()) return candidates;
  std::set<std::uint32_t> covered;
  const auto adds_something = [&](const std::string& input) {
    try {
      if (!input.starts_with(steps::target_line(runner->target()))) return true;
      const steps::Outcome outcome =
          runner->screen(steps::read_step(runner->target(), input), {.is_traced = true});
      const std::size_t before = covered.size();
      covered.insert(outcome.features.begin(), outcome.features.end());
      return covered.size() > before || !steps::symptoms_of(outcome).empty();
    } catch (const loop::Refusal&) {
      return true;
    }
  };
  std::ranges::for_each(base, adds_something);
  std::vector<std::string> by_size(candidates.begin(), candidates.end());
  std::ranges::sort(by_size, {}, &std::string::size);
  Inputs chosen;
  std::ranges::copy_if(by_size, std::inserter(chosen, chosen.end()), adds_something);
  return chosen;
}

Inputs select(const Inputs& base, const Inputs& candidates, steps::Runner* runner) {
  const auto only = [](Inputs inputs, bool wants_steps) {
    std::erase_if(inputs,
                  [&](const std::string& input) { return input.starts_with(kStepLine) != wants_steps; });
    return inputs;
  };
  Inputs chosen = select_loops(only(base, false), only(candidates, false));
  chosen.merge(select_steps(only(base, true), only(candidates, true), runner));
  return chosen;
}

/// A copy under its own name; or, if another loop has that, with its hash added.
bool copy_into(const fs::path& folder, const StoredLoop& stored) {
  fs::path path = folder / stored.path.filename();
  if (fs::exists(path) && read_source(path) != stored.text)
    path = folder / fmt::format("{}_{}.py", stored.path.stem().string(), hash_name(stored.text));
  if (fs::exists(path)) return false;
  write_atomically(path, stored.text);
  return true;
}

}  // namespace

std::vector<StoredLoop> read_corpus(const std::vector<std::string>& paths, const Complaint& complain) {
  std::vector<StoredLoop> loops;
  for (const fs::path& path : loop_files(paths)) {
    if (std::optional<StoredLoop> stored = read_stored(path, complain)) loops.push_back(std::move(*stored));
  }
  return loops;
}

Upkeep merge_corpora(const fs::path& destination, const std::vector<std::string>& sources,
                     steps::Runner* runner, const Complaint& complain) {
  const std::vector<StoredLoop> offered = read_corpus(sources, complain);
  make_folder(destination);
  Inputs base;
  Inputs texts;
  for (const StoredLoop& stored : read_corpus({destination.string()}, complain)) {
    base.insert(stored.input);
    texts.insert(stored.text);
  }
  Inputs candidates;
  for (const StoredLoop& stored : offered) (stored.is_regression() ? base : candidates).insert(stored.input);
  Inputs chosen = select(base, candidates, runner);

  Replayer replayer(TargetOptions{});
  Upkeep upkeep{static_cast<int>(offered.size())};
  for (const StoredLoop& stored : offered) {
    if (!texts.insert(stored.text).second) continue;
    if (stored.is_regression() || chosen.erase(stored.input) > 0 ||
        (!stored.is_step() && replayer.replay(stored.path)))
      upkeep.changed += static_cast<int>(copy_into(destination, stored));
  }
  return upkeep;
}

Upkeep prune_corpus(const fs::path& folder, steps::Runner* runner, const Complaint& complain) {
  const std::vector<StoredLoop> loops = read_corpus({folder.string()}, complain);
  Inputs base;
  Inputs candidates;
  for (const StoredLoop& stored : loops) (stored.is_prunable() ? candidates : base).insert(stored.input);
  Inputs chosen = select(base, candidates, runner);

  Replayer replayer(TargetOptions{});
  Upkeep upkeep{static_cast<int>(loops.size())};
  for (const StoredLoop& stored : loops) {
    // One that fails is a finding, whatever it covers.
    if (stored.is_prunable() && chosen.erase(stored.input) == 0 &&
        (stored.is_step() || !replayer.replay(stored.path)))
      upkeep.changed += static_cast<int>(fs::remove(stored.path));
  }
  return upkeep;
}

}  // namespace leakloop::fuzz
