#pragma once

#include <optional>
#include <unordered_set>

#include "properties/loop/interpreter.h"
#include "properties/model/state_proof.h"
#include "properties/trace/prediction.h"

namespace leakloop::model {

/// Watches the model run, and says when the future is known. It uses no thresholds on the figures: see
/// docs/invariants.md.
class Horizon {
 public:
  explicit Horizon(loop::Interpreter& interpreter) : interpreter_(interpreter) {
    interpreter.notes_gaps = true;
  }

  /// Takes the figures at the end of the next iteration.
  std::optional<Course> observe(const loop::Figures& figures);
  /// What can still be said when the budget has run out.
  std::optional<Course> best_effort() const;
  /// Once the figures have stayed flat, and yet the loop cannot be called steady, this says why.
  const std::optional<std::string>& given_up() const { return given_up_; }

 private:
  /// A course that the last few cycles have kept, and that is decided if it lasts until `deadline`.
  struct Candidate {
    int cycle = 1;
    int from = 0;
    bool rising = false;
    int next_look = 0;
    int deadline = 0;
    int containers_deadline = 0;
    std::unordered_set<std::uint64_t> shapes;  ///< of the heap, for as long as the proof has held
  };

  int count() const { return static_cast<int>(history_.size()); }
  loop::Figures rise(int iteration, int cycle) const {
    return history_[iteration] - history_[iteration - cycle];
  }
  void search();
  void propose(int cycle, int from, bool rising);
  std::optional<Course> look();
  bool is_decided(Candidate& candidate);
  bool decides_alike(int cycle, int from) const;
  bool multiplies_work(int cycle);
  bool is_flat(int cycle, int from) const;
  bool rises(int cycle, int from) const;
  std::optional<Course> course_of(const Candidate& candidate) const;

  loop::Interpreter& interpreter_;
  std::vector<loop::Figures> history_;
  std::vector<std::int64_t> work_{0};  ///< done up to the end of each iteration, after a zero
  int next_search_ = 0;
  std::optional<Candidate> candidate_;
  std::optional<StateProof> proof_;  ///< of the candidate; it is empty once a rising one has failed it
  std::optional<std::string> given_up_;
};

}  // namespace leakloop::model
