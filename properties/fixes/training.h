#pragma once

#include <map>

#include "properties/loop/program.h"
#include "properties/trace/report.h"

namespace leakloop {

/// What a loop's first optimizer step learns from, as the engine computes it. In a loop without an optimizer,
/// the backward passes of the first iteration that has any stand for that step.
class Training {
 public:
  Training(const loop::Program& program, const Report& report);

  /// Whether the changed loop gives the first step the same gradients, and gives the second step gradients
  /// for the same parameters. A loop that is too large to compute at once is instead required to run no less
  /// of backward.
  bool is_kept_by(const loop::Program& changed) const;
  bool compares_values() const { return compares_values_; }
  bool has_gradients() const { return !on_meta_.first().empty(); }

  /// The values are left out on `meta`.
  using Gradients = std::map<std::string, std::vector<double>>;
  struct Observed {
    std::array<std::vector<Gradients>, 2> steps, passes;  ///< the first ones, and the second ones
    int first_iteration = 0;
    int last_iteration = 0;
    std::int64_t backward_operations = 0;  ///< until the end of the first iteration

    const std::vector<Gradients>& first() const { return (steps[0].empty() ? passes : steps)[0]; }
    const std::vector<Gradients>& second() const { return (steps[0].empty() ? passes : steps)[1]; }
  };

 private:
  Rules rules_;
  Observed on_meta_;
  Observed on_cpu_;
  bool compares_values_ = false;
};

}  // namespace leakloop
