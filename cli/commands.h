#pragma once

// Each command returns its exit code, and throws for what makes that 2.

#include "fuzz/campaign/campaign.h"
#include "properties/corpus/stored_loop.h"
#include "properties/plumbing/stopwatch.h"
#include "properties/targets/fake_gpu.h"

namespace leakloop::cli {

struct Options {
  std::vector<std::string> paths;
  std::string device = "auto";
  std::string target = "engine";
  std::string python;
  std::string fake_gpu;  ///< its size
  std::vector<std::string> defects;
  bool json = false;
  bool thorough = false;
  std::int64_t memory = 0;
  std::string rules;  ///< "pytorch" or "engine"; it is empty unless it was given
  bool no_passes = false;
  bool no_minimiser = false;
  bool issue = false;
  std::string out;
  std::string junit, summary, html, snapshot;
  std::vector<std::string> mutes;
  fuzz::FailOn fail_on;

  std::string hunt = "leaks";
  std::optional<std::uint64_t> seed;
  std::int64_t runs = 0;
  double seconds = 0;
  int jobs = 1;
  int max_findings = 0;
  std::string corpus;
  bool stats = false;
  bool sanitize = false;
  bool no_feedback = false;
  std::string only;  ///< "loops" or "steps", for a target that takes both

  std::shared_ptr<const steps::TargetFile> target_file;  ///< null for the engine

  bool hunts_waste() const { return hunt == kWasteCheck; }
  bool has_model_loops() const { return !target_file || target_file->has_model_loops; }
  std::string framework() const { return target_file ? target_file->framework : ""; }
  const TargetProfile& profile() const {
    return !target_file ? kEngineProfile : (has_model_loops() ? kPyTorchProfile : kClosedStepProfile);
  }
  /// `automatic` is the device that "auto" means for the engine. For any other target, it is the cpu.
  TargetOptions under_test(const std::string& automatic) const {
    TargetOptions chosen{{device, defects}};
    if (device == "auto") chosen.engine.device = profile().has_engine_devices ? automatic : "cpu";
    if (profile().runs_in_python) chosen.python = find_python(python);
    if (!chosen.python && !python.empty())
      throw std::invalid_argument("--python needs --target torch, or another Python target");
    if (chosen.python && !defects.empty())
      throw std::invalid_argument("defects can be planted only in the engine, not in " + target_file->title);
    return chosen;
  }
  std::optional<steps::RunnerOptions> step_options() const {
    if (!target_file) return std::nullopt;
    const TargetOptions chosen = under_test("");
    return steps::RunnerOptions{std::filesystem::absolute(target_file->path), *chosen.python,
                                chosen.engine.device, false, hunts_waste()};
  }
};

inline std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

int check_files(const Options& options);
int shrink_file(const Options& options);
int list_defects();

int replay_files(const Options& options);
int merge_corpora(const Options& options);
int prune_corpus(const Options& options);
int describe_corpus(const Options& options);

int run_properties(const Options& options);
int run_fuzzer(const Options& options);
int run_sweep(const Options& options);
int demonstrate();

/// Hands the process over to the Python package. The first argument is the command, `watch` or `report`.
int run_in_python(std::vector<std::string> arguments);

}  // namespace leakloop::cli
