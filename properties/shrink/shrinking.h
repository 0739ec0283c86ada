#pragma once

// What the passes share. Each pass proposes edits; one is kept if the signature stays and the loop gets
// smaller, so any order of passes comes to an end.

#include <unordered_set>

#include "properties/check/check.h"
#include "properties/loop/edit.h"
#include "properties/plumbing/stopwatch.h"

namespace leakloop::shrinker {

class Shrinking {
 public:
  Shrinking(loop::Loop loop, std::string signature, Target& target, const CheckOptions& options);

  const loop::Loop& loop() const { return loop_; }
  int improvements() const { return improvements_; }

  /// Returns whether the candidate was kept.
  bool attempt(loop::Loop candidate);
  /// Keeps a candidate that has the signature, even if it is no smaller.
  bool accept_any(const loop::Loop& candidate) { return judge(candidate, false); }
  bool raises() const { return expected_ == Verdict::Error; }

  /// Tries `edit` at every statement, last first. It works on a copy, and says whether it changed anything.
  void edit_statements(const std::function<bool(loop::Loop&, const loop::Place&)>& edit);
  /// Tries the `replacements` of every expression that is read.
  void replace_expressions(const std::function<std::vector<loop::Expr>(const loop::Expr&)>& replacements);

 private:
  /// Statements, blocks, expressions, the weight of literals and operators, and the length of the text.
  using Size = std::array<std::int64_t, 5>;
  static Size size_of(const loop::Loop& loop, const std::string& text);
  bool judge(const loop::Loop& candidate, bool must_shrink);

  loop::Loop loop_;
  std::string signature_;
  Target& target_;
  CheckOptions options_;
  Size size_{};
  Verdict expected_ = Verdict::Undecided;
  std::unordered_set<std::string> rejected_;
  int improvements_ = 0;
  std::optional<Stopwatch> since_hang_;  ///< It runs once the loop is known to hang.
};

void drop_statements(Shrinking& shrinking);
void unwrap_blocks(Shrinking& shrinking);
void bypass_ops(Shrinking& shrinking);
void inline_variables(Shrinking& shrinking);
void inline_functions(Shrinking& shrinking);
void simplify_ops(Shrinking& shrinking);
void shrink_numbers(Shrinking& shrinking);
void rename_in_order(Shrinking& shrinking);

}  // namespace leakloop::shrinker
