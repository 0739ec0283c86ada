#pragma once

#include <cstdint>
#include <string_view>

namespace leakloop {

/// What the rest of leakloop needs to know about a kind of target. Code asks the profile, and never which
/// target it has. `open_target` starts one.
struct TargetProfile {
  enum class Oracle : std::uint8_t {
    Model,        ///< Its figures must equal the model's after every statement.
    SteadyState,  ///< It has ownership rules of its own, and must only not grow where the model is steady.
    ClosedStep,   ///< There is no model. A step keeps nothing, so whatever it leaves behind is a leak.
  };

  std::string_view name;   ///< as `--target` takes it
  std::string_view title;  ///< as a sentence names it
  Oracle oracle = Oracle::Model;

  /// Whether it runs in a Python, which `--python` names.
  bool runs_in_python = false;
  /// Whether `--defect` can plant bugs in it.
  bool has_defects = false;
  /// Whether it has leakloop's devices, `meta` among them, and an allocator that can be audited and made to
  /// fail.
  bool has_engine_devices = false;
  /// Whether `shrink --issue` can write a report for its maintainers.
  bool has_bug_tracker = false;

  /// Whether a loop can damage the process for the next one, so that a finding must be confirmed in a fresh
  /// one.
  bool loops_interfere = false;
  /// Whether a fresh process takes seconds rather than milliseconds, which rules out libFuzzer's minimiser.
  bool is_slow_to_start = false;
  /// Whether a loop takes so long that a campaign should prefer short ones.
  bool is_slow_to_run = false;

  bool follows_model() const { return oracle == Oracle::Model; }
};

inline constexpr TargetProfile kEngineProfile{
    .name = "engine", .title = "the engine", .has_defects = true, .has_engine_devices = true};

/// The profile of a target that another project brings.
inline constexpr TargetProfile kMachineProfile{.name = "machine", .title = "this machine"};

inline constexpr TargetProfile kPyTorchProfile{.name = "torch",
                                               .title = "PyTorch",
                                               .oracle = TargetProfile::Oracle::SteadyState,
                                               .runs_in_python = true,
                                               .has_bug_tracker = true,
                                               .loops_interfere = true,
                                               .is_slow_to_start = true,
                                               .is_slow_to_run = true};

inline constexpr TargetProfile kClosedStepProfile{.name = "steps",
                                                  .title = "a target file",
                                                  .oracle = TargetProfile::Oracle::ClosedStep,
                                                  .runs_in_python = true,
                                                  .has_bug_tracker = true,
                                                  .loops_interfere = true,
                                                  .is_slow_to_start = true};

}  // namespace leakloop
