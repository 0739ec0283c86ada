#pragma once

// Makes and mutates closed steps, from nothing but the forms of a target.

#include <deque>

#include "steps/operands/search.h"
#include "steps/step.h"

namespace leakloop::steps {

using generate::Random;

/// A step of the usual amount of work allocates this many blocks. Work is counted so, rather than in seconds,
/// to keep the clock from deciding a campaign.
constexpr std::int64_t kUsualWork = 4'000;

class Generator {
 public:
  static constexpr int kFullSize = 7;

  /// With `hunts_waste`, the opening has every choice of the operands that require grad.
  explicit Generator(const TargetFile& target, bool hunts_waste = false);

  /// A step with up to `size` statements at its top level, besides those that make what they need.
  Step generate(Random& random, int size = kFullSize);
  /// A step that differs from its parent by a few changes. A donor's statements may be among them.
  Step mutate(const Step& parent, Random& random, const Step* donor = nullptr);

  /// The parent with each change of a number by which this comparison of its native code may turn out
  /// otherwise.
  std::vector<Step> solutions(Step parent, const Comparison& comparison) const;

  /// Takes note of whether a statement with these operands has run to its end.
  void note_call(int form, const Variations& operands, bool has_returned);
  /// Takes note of what a step has cost. A costly form is drawn less often, so that each gets the same time.
  void note_work(const Step& step, std::int64_t work);
  /// Takes note that a step with all of these forms has met a known cause. Such steps are drawn less often
  /// only if most of them meet it, so forms that are mostly sound lose nothing.
  void note_known_cause(const FormSet& forms);

  /// How many of the first steps have one own form each, so that even a short campaign runs them all. A form
  /// with operands then has each usual change of its example.
  int opening_steps() const { return static_cast<int>(opening_.size()); }

 private:
  struct Record {
    double log_work = 0;  ///< summed over its steps, relative to the usual work
    int steps = 0;
  };
  /// The steps that have some set of forms, and those of them that have met a known cause.
  struct Hits {
    int steps = 0, known = 0;
  };
  using Filter = std::function<bool(const Form&)>;

  void plan_opening(bool hunts_waste);
  void reweigh(int form);
  std::optional<int> draw(Random& random, const Filter& filter) const;
  Statement statement_of(int form, Random& random, int depth);
  Statement any_statement(Random& random, int depth, const std::set<std::string>& at_hand = {});
  Block block(Random& random, int size, int depth);
  std::optional<Statement> region(Random& random);
  void change(Step& step, Random& random, const Step* donor);
  void complete(Step& step, Random& random);
  bool is_wanted(const Step& step, Random& random) const;

  const TargetFile& target_;
  std::vector<Record> records_;
  std::vector<int> weights_;
  std::map<FormSet, Hits> hits_;
  std::deque<Block> opening_;
  std::map<int, OperandSearch> operands_;  ///< by form
};

}  // namespace leakloop::steps
