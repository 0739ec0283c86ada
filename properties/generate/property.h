#pragma once

// The invariants as RapidCheck properties.

#include "properties/check/check.h"
#include "properties/generate/generator.h"

namespace leakloop {

struct Counterexample {
  loop::Loop loop;  ///< as far as RapidCheck shrank it
  std::string signature;
};

/// Decides on one loop: the signature of what is wrong with it, or nothing.
using Property = std::function<std::optional<std::string>(const generate::Specimen&)>;

/// In statement forms.
constexpr int kFullSize = 8;

/// Tries `runs` generated loops, of sizes up to `max_size`. RapidCheck would accept any failure
/// while shrinking, so the first one's signature is pinned.
std::optional<Counterexample> falsify(const Property& property, std::uint64_t seed, int runs,
                                      int max_size = kFullSize);

/// A shrunk loop on which `target` breaks one of the invariants, if there is one among `runs`.
std::optional<Counterexample> find_bug(Target& target, Invariants invariants, std::uint64_t seed, int runs);

}  // namespace leakloop
