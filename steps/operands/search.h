#pragma once

// Varies the operands of one form, and learns from what raises which variations are valid.

#include <set>

#include "properties/generate/random.h"
#include "steps/operands/operand.h"

namespace leakloop::steps {

/// Two integers that native code has compared.
struct Comparison {
  std::uint32_t feature = 0;  ///< of its place and its outcome
  std::int64_t left = 0, right = 0;
};

/// Note [Learning which sizes agree]
/// Sizes that must agree are equal in the example, or multiples of each other, or differ by one. But sizes
/// may also be equal by chance. So a change moves some of the related numbers together, and leaves the
/// others. Each kind of change is counted as it returns or raises, and is then drawn as often as it has
/// returned. One draw in ten ignores the counts, because error paths leak too.
class OperandSearch {
 public:
  explicit OperandSearch(const std::vector<Operand>& operands);

  /// Each of the usual single changes of the example, those of all operands before those of one.
  std::vector<Variations> tour();
  /// Each choice of the operands that get this trait's first other value.
  std::vector<Variations> subsets(const std::string& trait) const;
  /// The example with a few changes, or with none.
  Variations draw(generate::Random& random);
  /// One more change, or one less.
  Variations mutate(const Variations& parent, generate::Random& random);
  /// Each change of a number by which this comparison of the parent's may turn out otherwise.
  std::vector<Variations> solutions(const Variations& parent, const Comparison& comparison) const;

  /// Takes note of whether a call with these operands has returned.
  void learn(const Variations& variations, bool has_returned);

 private:
  /// What is changed. For a trait and for the rank, only the operands of the slots count.
  struct Move {
    enum class Kind : std::uint8_t {
      Sizes,         ///< The first slot takes the number, and the others keep their relation to it.
      EqualSizes,    ///< Each slot takes the number.
      GrowingSizes,  ///< The slots are new on each call.
      Rank,          ///< The number is added to the rank.
      Trait,
    };

    Kind kind = Kind::Sizes;
    std::vector<Slot> slots;
    std::string trait, value;

    friend auto operator<=>(const Move&, const Move&) = default;
  };
  using Change = std::pair<Move, std::int64_t>;
  struct Rate {
    int returned = 0, raised = 0;

    int percent() const { return (200 * returned + 100) / (2 * (returned + raised) + 1); }
  };

  std::vector<Slot> equal_to(Slot slot) const;
  std::vector<Slot> tensors() const;
  std::vector<Slot> taking(const std::string& trait, const std::string& value) const;
  Move any_move(generate::Random& random) const;
  Move any_move_of_sizes(generate::Random& random) const;
  std::int64_t any_number(const Move& move, generate::Random& random) const;
  Change any_change(generate::Random& random) const;
  /// A change that makes an operand too large is left out.
  Variations applied(const Change& change, const Variations& to) const;
  Variations remembered(const Change& change, const Variations& to);

  const std::vector<Operand>& operands_;
  Arguments example_;
  std::vector<std::pair<std::string, std::string>> traits_;  ///< each value that any operand can take
  std::map<Variations, Change> single_changes_;              ///< those whose outcome is awaited
  std::map<Move, Rate> rates_of_moves_;
  std::map<Change, Rate> rates_of_changes_;
  std::vector<Move> valid_moves_;
};

}  // namespace leakloop::steps
