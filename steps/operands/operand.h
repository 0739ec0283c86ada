#pragma once

// An operand is an argument of a form that the search varies around an example: a tensor, or an integer.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace leakloop::steps {

/// A size of a tensor, or the value of an integer.
struct Number {
  std::int64_t value = 0;
  bool grows = false;  ///< whether each call of the step adds one, so that it is new each time

  friend auto operator<=>(const Number&, const Number&) = default;
};
using Numbers = std::vector<Number>;

/// A number that grows has this after it. `i` is the variable of the loop around the step.
constexpr std::string_view kGrowth = " + i";
/// The trait that stands for a tensor's sizes and its rank, and that for the value of an integer.
constexpr std::string_view kShape = "shape", kInteger = "integers";
/// The trait that says whether a tensor's gradient is wanted.
constexpr std::string_view kRequiresGrad = "requires_grad";

/// How one use of an operand differs from its example.
struct Variation {
  std::optional<Numbers> numbers;             ///< none if they are the example's
  std::map<std::string, std::string> traits;  ///< such as `dtype`, with Python's text for its value

  bool is_example() const { return !numbers && traits.empty(); }
  bool grows() const;
  friend auto operator<=>(const Variation&, const Variation&) = default;
};
/// One for each operand of a form.
using Variations = std::vector<Variation>;

struct Operand {
  std::string name;
  std::string expression;  ///< that gives the example; it is empty for an integer
  /// The framework fills in the rest, except for an integer's value.
  Numbers example;
  bool has_variable_numbers = false;
  std::map<std::string, std::vector<std::string>> traits;  ///< for each, the values that the example lacks

  bool is_integer() const { return expression.empty(); }
  const Numbers& numbers_in(const Variation& variation) const {
    return variation.numbers ? *variation.numbers : example;
  }
  void set_numbers(Variation& variation, Numbers numbers) const;

  /// An integer's value; or a tensor's keyword arguments for the target's `varied`, each after a comma.
  std::string print(const Variation& variation) const;
  /// Takes what `print` gives from the front of the text.
  std::optional<Variation> read(std::string_view& text) const;
  /// Says in words how it differs from the example, one difference at a time.
  std::vector<std::string> differences(const Variation& variation) const;
};

/// One number among the operands of a form. Sizes count from the last, as broadcasting aligns them.
struct Slot {
  int operand = 0;
  int from_last = 0;

  friend auto operator<=>(const Slot&, const Slot&) = default;
};

/// The operands of one statement.
class Arguments {
 public:
  Arguments(const std::vector<Operand>& operands, Variations variations)
      : operands_(&operands), variations_(std::move(variations)) {
    variations_.resize(operands.size());
  }

  const std::vector<Operand>& operands() const { return *operands_; }
  const Variations& variations() const { return variations_; }
  Variation& operator[](int operand) { return variations_[operand]; }
  const Numbers& numbers(int operand) const { return operands()[operand].numbers_in(variations_[operand]); }

  /// Those whose numbers may be varied.
  std::vector<Slot> slots() const;
  /// There is none if the tensor's rank is too low.
  std::optional<Number> at(Slot slot) const;
  std::optional<Number> example_at(Slot slot) const;
  void set(Slot slot, Number number);
  /// Adds leading sizes of this value, or drops leading sizes.
  void set_rank(int operand, std::size_t rank, std::int64_t size);

 private:
  const std::vector<Operand>* operands_;
  Variations variations_;
};

}  // namespace leakloop::steps
