#pragma once

// Mutation and crossover on the syntax tree, for libFuzzer. Results are loops of at most `max_size` bytes,
// or empty if none was found.

#include "properties/generate/random.h"
#include "properties/loop/syntax.h"

namespace leakloop::fuzz {

/// Text that is no loop gives a new one. If `text` is longer than `max_size`, as it is while libFuzzer
/// minimises, this only takes things away.
std::string mutate(std::string_view text, std::size_t max_size, std::uint64_t seed);

/// Splices statements of `donor` into `text`, and joins their variables where the shapes agree.
std::string cross_over(std::string_view text, std::string_view donor, std::size_t max_size,
                       std::uint64_t seed);

/// The text of `loop` once it is repaired; empty if that is too large.
std::string finish_mutant(loop::Loop loop, std::size_t max_size, generate::Random& random);

}  // namespace leakloop::fuzz
