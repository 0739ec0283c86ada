#pragma once

// The changes that the mutator can make to a loop. Each may leave a loop that does not run;
// `generate::repair` sees to that afterwards.

#include "properties/generate/generator.h"

namespace leakloop::fuzz {

/// A loop that is being changed, and what the changes share.
struct Mutant {
  /// `surveyed` is of `parent`, and must outlive this.
  Mutant(loop::Loop parent, const generate::Survey& surveyed, generate::Random& source,
         std::span<const int> weights = {});

  /// A place for a new statement, mostly in the loop's own body. It may be the end of its block.
  loop::Place somewhere();
  loop::Place some_statement();
  /// Null if there is none.
  loop::Expr* some_operand(bool (*wanted)(const loop::Expr&));
  /// What the survey knows of an expression, or null if that is no tensor or is new.
  const generate::TensorOperand* facts_of(const loop::Expr& expr) const;

  generate::Draft draft_at(const loop::Place& place);
  /// Puts what has been drafted before `place` and into the set-up. Places are no longer valid afterwards.
  void insert(const loop::Place& place, const generate::Addition& addition);

  loop::Loop loop;
  const generate::Survey& survey;
  generate::Random& random;
  std::span<const int> form_weights;
  int rare_site = 0;  ///< of an expression that makes the parent rare; zero for none
};

// These extend what the loop already does to one tensor, preferably an unusual one.
void extend_tensor(Mutant& mutant);
void pass_through_op(Mutant& mutant);
void view_tensors(Mutant& mutant);
void swap_in_tensor(Mutant& mutant);
void checkpoint_expression(Mutant& mutant);

// These add and rearrange statements.
void insert_statements(Mutant& mutant);
void repeat_statement(Mutant& mutant);
void move_statement(Mutant& mutant);
void enclose_statements(Mutant& mutant);
void change_literal(Mutant& mutant);
void change_backward(Mutant& mutant);

// These only take away.
void delete_statement(Mutant& mutant);
void delete_many(Mutant& mutant);
void delete_unread(Mutant& mutant);
void simplify_expression(Mutant& mutant);
void unwrap_block(Mutant& mutant);
void bypass_op(Mutant& mutant);
void bypass_variable(Mutant& mutant);
/// A step of trimming, which is one of the above where it is most likely to do no harm.
void take_away(Mutant& mutant);

/// Splices statements of `donor` into `host`, and joins their variables where the shapes agree.
void splice(Mutant& host, Mutant& donor);

}  // namespace leakloop::fuzz
