#pragma once

// What the first iterations of a loop show about its variables and expressions. New code is written to fit
// that.

#include "properties/generate/draft.h"

namespace leakloop::generate {

/// An expression whose value is a float32 tensor of a size that forms can work with.
struct TensorOperand {
  int index = 0;      ///< in `loop::operands`
  Variable variable;  ///< what the value would be as a variable; it has no name
  /// How many unusual things are true of the tensor: it is a view, has hooks, was changed in place, and so
  /// on.
  int rarity = 0;
  /// The numbers that `compile` gives to the expression, and to the call or operator that takes it as an
  /// operand.
  int site = 0;
  int user_site = 0;
};

struct Survey {
  std::vector<Variable> globals;  ///< as they are at the end
  std::vector<TensorOperand> tensors;
};

/// Runs the model on the set-up and two iterations. Throws Refusal.
Survey survey(const loop::Loop& loop);

/// The variables that code at `place` can use. `place` is in `loop`, which is the surveyed one or a mutant of
/// it.
std::vector<Variable> scope_at(const loop::Loop& loop, const loop::Place& place, const Survey& surveyed);
inline std::vector<Variable> scope_at(const loop::Loop& loop, const loop::Place& place) {
  return scope_at(loop, place, survey(loop));
}

}  // namespace leakloop::generate
