#pragma once

#include "properties/generate/draft.h"
#include "properties/loop/program.h"

namespace leakloop::generate {

/// A random loop of up to `size` statement forms, each of a line or a few. It depends on the seed and the
/// size alone.
loop::Program generate(std::uint64_t seed, int size = 6);

/// Most random statements are fine, but not in every company. This takes out, or catches, those that raise;
/// it leaves a few in on purpose, to check the error paths. The result is in the loop language.
loop::Program repair(loop::Loop loop, Random& random);

/// The variables that code at `place` can use, as the model sees them. `place` is in `loop`.
std::vector<Variable> scope_at(const loop::Loop& loop, const loop::Place& place);

/// Adds the imports that generated code uses.
void add_imports(loop::Loop& loop);

}  // namespace leakloop::generate
