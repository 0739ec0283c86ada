#pragma once

// Bugs that can be switched on, to show that the properties find them. Unless the engine is compiled with
// LEAKLOOP_PLANT_DEFECTS, every switch is constant false.

#include <cstdint>
#include <span>
#include <string_view>

// Note [Defects give no hints]
// A deep defect tests several conditions in a row. With edge counters in that code, libFuzzer would be
// rewarded for each one that it met, and would be led to the bug by the bug itself. So those functions have
// no counters. Nor do their lines count in ci/coverage.sh, which runs without defects.
#ifdef __clang__
#define LEAKLOOP_NO_HINTS __attribute__((noinline, no_sanitize("coverage"), no_profile_instrument_function))
#else
#define LEAKLOOP_NO_HINTS
#endif

// Note [Held-out defects]
// The generator, the mutators and the ownership features were frozen before these were planted, so the time
// that a search takes to find them is a fair figure. A change to the search that is made with one of them in
// view ends that, and docs/benchmarks.md must then say so.

namespace leakloop::engine {

enum class Defect : std::uint8_t {
  SavedOutputCycle,
  BackwardKeepsSaved,
  NoGradRecords,
  DetachKeepsGraph,
  AccumulatorCycle,
  SavedInputObject,
  FunctionReuse,
  ImplicitCreateGraph,
  SiblingCycle,
  LeafViewInPlace,
  ViewInPlaceOutput,
  IdentityOpSelf,
  RetainGradStrong,
  HookRemoveKeeps,
  BackwardErrorQueue,
  CheckpointUnused,
  RegistryKeepsNodes,
  DoubleBackwardBuffer,
  OomUnwind,
  CacheNeverReused,
  NoCoalesce,
  SavedFreedEarly,
  // From here on, the deep defects.
  DirtyViewSaved,
  CheckpointStopCleanup,
  PackErrorSecond,
  InnerGradLink,
  RetainedViewHistory,
  NestedCheckpointTwice,
  HookRemovesItself,
  RetryRemainder,
  // These deep ones are modelled on public reports, and are held out: see Note [Held-out defects].
  SavedViewOfOutput,
  FunctionErrorZeros,
  HooksInsideCheckpoint,
  FunctionHookGraph,
  DataUnderView,
  PieceAssigned,
  OutputAsGradient,
  RetainedHookInPlace,
  // From here on, those that waste memory.
  MulSavesBoth,
  SavedInWorkspace,
  InputKeptOnNode,
};

class Defects {
 public:
  void add(Defect defect) { bits_ |= bit(defect); }
  bool has([[maybe_unused]] Defect defect) const {
#ifdef LEAKLOOP_PLANT_DEFECTS
    return (bits_ & bit(defect)) != 0;
#else
    return false;
#endif
  }

 private:
  static std::uint64_t bit(Defect defect) { return std::uint64_t{1} << static_cast<unsigned>(defect); }

  std::uint64_t bits_ = 0;
};

struct DefectInfo {
  Defect defect;
  std::string_view name;
  std::string_view description;

  /// Whether three or more things must meet on one tensor or node, so that random loops rarely show it.
  bool is_deep() const { return defect >= Defect::DirtyViewSaved && !is_waste(); }
  bool is_waste() const { return defect >= Defect::MulSavesBoth; }
};

std::span<const DefectInfo> defect_catalogue();

/// Throws std::invalid_argument for an unknown name.
Defect defect_named(std::string_view name);

}  // namespace leakloop::engine
