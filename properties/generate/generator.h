#pragma once

#include "properties/generate/draft.h"
#include "properties/generate/survey.h"
#include "properties/model/predict.h"

namespace leakloop::generate {

/// A loop, and what the model made of it within a campaign's budget.
struct Specimen {
  loop::Program program;
  model::Prediction prediction;
};

/// Compiles a loop and runs the model on it. Throws Refusal.
Specimen predict(loop::Loop loop);
[[deprecated("renamed to predict")]] inline Specimen foresee(loop::Loop loop) {
  return predict(std::move(loop));
}

/// A random loop of up to `size` statement forms, each of a line or a few. It depends on the seed and the
/// size alone.
Specimen generate(std::uint64_t seed, int size = 6);
/// The same before `repair`.
loop::Loop draft_loop(Random& random, int size);

/// Most random statements are fine, but not in every company. This takes out, or catches, those that raise;
/// it leaves a few in on purpose, to check the error paths. The result is in the loop language.
Specimen repair(loop::Loop loop, Random& random);

/// What became of the forms that wrote a generated loop or a mutant.
FormUses form_uses(const Specimen& specimen);

/// Adds the imports that generated code uses.
void add_imports(loop::Loop& loop);

}  // namespace leakloop::generate
