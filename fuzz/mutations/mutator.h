#pragma once

// Makes libFuzzer's next input, on the syntax tree.

#include <unordered_map>

#include "fuzz/mutations/mutations.h"
#include "fuzz/mutations/yield.h"

namespace leakloop::fuzz {

/// A loop for libFuzzer, which the model has already run.
struct Input {
  std::string text;
  generate::Specimen specimen;
  std::vector<int> mutators;  ///< the numbers of those that made it
};

/// The names of the mutators. A mutator's number is its index here.
const std::vector<std::string_view>& mutator_names();

/// Each result is in the loop language, differs from its parent, and has at most `max_size` bytes. There is
/// none if a few attempts gave no such loop.
class Mutator {
 public:
  Mutator();

  /// Draws mutators and forms by their yield. Text that is no loop gives a new one.
  std::optional<Input> mutate(std::string_view text, std::size_t max_size, std::uint64_t seed);
  /// The same with these particular mutators, one after another. "crossover" needs a donor.
  std::optional<Input> apply(std::vector<int> mutators, std::string_view text, std::size_t max_size,
                             generate::Random& random, std::string_view donor = {});
  /// Splices `donor` into `text`, as often as the yield of crossover warrants. Otherwise there is no result.
  std::optional<Input> cross_over(std::string_view text, std::string_view donor, std::size_t max_size,
                                  std::uint64_t seed);

  /// A shorter loop than `text`.
  std::optional<Input> trim(std::string_view text, std::uint64_t seed);

  /// Takes note of the expressions for whose ownership features a loop has joined the corpus. Mutations
  /// prefer them.
  void note_rare_sites(std::string_view text, std::vector<int> sites);
  /// Takes note of what checking a mutant cost, and of whether it joined the corpus.
  void learn(std::span<const int> mutators, std::span<const int> forms, std::int64_t work, bool was_kept);

 private:
  Mutant begin(std::string_view text, generate::Random& random);
  std::vector<int> weights() const;

  Yield mutator_yield_;
  Yield form_yield_;
  /// A loop of the corpus is surveyed once, however often it is mutated.
  std::unordered_map<std::size_t, generate::Survey> surveys_;
  std::unordered_map<std::size_t, std::vector<int>> rare_sites_;
  /// Attempts in a row begin with the same loop, and copying is quicker than parsing.
  std::string last_text_;
  loop::Loop last_parent_;
};

/// A loop of at most `max_size` bytes that lacks something of `text`, for libFuzzer's minimiser. It may be
/// empty.
std::string reduce(std::string_view text, std::size_t max_size, std::uint64_t seed);

}  // namespace leakloop::fuzz
