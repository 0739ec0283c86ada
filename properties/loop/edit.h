#pragma once

// Changes to a syntax tree that the generator, the mutator and the shrinker all make.

#include <map>

#include "properties/loop/walk.h"

namespace leakloop::loop {

/// After statements were taken out: removes those that read a name that nothing binds any more, and gives
/// empty blocks a `pass`.
void remove_dependents(Loop& loop);
void remove_unused_imports(Loop& loop);

/// Wraps a statement in `try`, with an empty handler.
void catch_errors(const Place& place);

/// Of variables, functions and parameters alike.
void rename(Block& block, const std::map<std::string, std::string>& names);
/// Every name that the loop binds in any scope, in the order of the text.
std::vector<std::string> bound_names(const Loop& loop);

}  // namespace leakloop::loop
