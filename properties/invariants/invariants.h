#pragma once

// What must hold between the model's trace of a loop and a target's. One file each; docs/invariants.md.

#include <bitset>

#include "properties/model/predict.h"
#include "properties/targets/target.h"
#include "properties/trace/cause.h"

namespace leakloop {

enum class Invariant : std::uint8_t {
  NoGrad,
  Backward,
  Liveness,
  SteadyState,
  Teardown,
  Allocator,
  AllocationFailure,
  Gradients,
  Waste,
};

/// In the order of the enumeration, which is that of preference when several break at one statement.
constexpr auto kInvariantNames =
    std::to_array<std::string_view>({"no-grad", "backward", "liveness", "steady-state", "teardown",
                                     "allocator", "allocation-failure", "gradients", kWasteCheck});

constexpr std::string_view name_of(Invariant invariant) {
  return kInvariantNames[static_cast<std::size_t>(invariant)];
}

class Invariants {
 public:
  static constexpr std::array kCostly{Invariant::AllocationFailure, Invariant::Gradients, Invariant::Waste};

  /// All that one run of the target can check.
  static Invariants standard() { return Invariants(0b0011'1111); }
  /// Waste is left out, because it is no failure unless it is hunted.
  static Invariants all() { return Invariants(0b1111'1111); }
  static Invariants only(Invariant invariant) { return Invariants(1U << static_cast<unsigned>(invariant)); }

  bool has(Invariant invariant) const { return bits_[static_cast<std::size_t>(invariant)]; }
  Invariants with(Invariant invariant) const { return Invariants(bits_ | only(invariant).bits_); }
  Invariants without(Invariant invariant) const { return Invariants(bits_ & ~only(invariant).bits_); }

 private:
  explicit Invariants(std::bitset<kInvariantNames.size()> bits) : bits_(bits) {}
  std::bitset<kInvariantNames.size()> bits_;
};

struct Violation {
  Invariant invariant;
  bool is_leak = false;    ///< the target holds too much; anything else is a fault
  std::size_t moment = 0;  ///< as in a Plan
  std::string message;
  /// For the signature. If empty, the two heaps at that moment are compared to find it.
  std::string cause;
  std::optional<Waste> waste;
};

struct Evidence {
  const model::Prediction& prediction;
  const Trace& model;
  const Trace& target;

  /// How many samples the two traces took at the same statements.
  std::size_t common_samples() const;
  /// Whether both runs went the same way to the same end.
  bool ran_alike() const;
};

using Breach = std::optional<Violation>;

Breach check_no_grad(const Evidence& evidence);
Breach check_backward(const Evidence& evidence);
Breach check_liveness(const Evidence& evidence);
Breach check_steady_state(const Evidence& evidence);
Breach check_teardown(const Evidence& evidence);
Breach check_allocator(const Evidence& evidence);
/// Runs the target once more, with a little less memory than it wants.
Breach check_allocator_under_pressure(const loop::Program& program, Target& target, Plan plan,
                                      const Trace& unhindered);
/// What is wrong with one state of an allocator, if anything.
std::optional<std::string> audit(const AllocatorState& state);
/// Runs the target once for each allocation that can fail.
Breach check_allocation_failure(const loop::Program& program, Target& target, const Plan& plan,
                                const Trace& unhindered);
/// Runs the target once more. One that computes nothing passes.
Breach check_gradients(const loop::Program& program, Target& target, const Plan& plan);
/// Runs the target once more, and does not look at the model.
Breach check_waste(const loop::Program& program, Target& target, const Plan& plan);

/// "2 more nodes and 512 more bytes"
std::string describe_difference(const Figures& actual, const Figures& expected);

}  // namespace leakloop
