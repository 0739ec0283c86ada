#pragma once

// The generator's forms, their names, and the counts of what became of them.

#include <span>
#include <string>
#include <vector>

#include "engine/shape/dims.h"

namespace leakloop::generate {

class Draft;

/// Each loop uses a random subset of these. With all of them always on, detach and zero_grad would hide
/// most of what the others can leak.
// clang-format off
enum class Feature : std::uint8_t {
  Always, Arithmetic, Activations, Functions, Products, Reductions, Views, Joins, Types, Windows, InPlace, Detach,
  NoGrad, Backward, RetainGraph, CreateGraph, ExplicitGradient, GradAttribute, FreshLeaves, Carry, Containers,
  Branches, Definitions, Hooks, SavedHooks, Checkpoints, CustomFunctions, Exceptions, Layers, Optimizers, Allocator,
  Count,
};
// clang-format on

/// One way to write an expression of a given shape. It gives empty text where it does not apply.
struct ExpressionForm {
  Feature feature;
  int weight;
  std::string (*write)(Draft&, const Dims&);
  std::string_view name;
};

/// One way to write a statement, or a few that belong together.
struct StatementForm {
  Feature feature;
  int weight;
  void (*write)(Draft&);
  std::string_view name;
  bool opens_block = false;  ///< whether it can enclose any other statements
};

std::span<const ExpressionForm> op_forms();
std::span<const ExpressionForm> shape_forms();
std::span<const ExpressionForm> call_forms();
std::span<const StatementForm> data_forms();
std::span<const StatementForm> autograd_forms();
std::span<const StatementForm> control_forms();

/// The name of every form, in alphabetical order. A form's number is its index here. A form that several
/// features switch on has a row in the tables for each, but one name.
const std::vector<std::string_view>& form_names();
int form_number(std::string_view name);

/// What became of the forms of one loop. Each list has a form's number once for each use.
struct FormUses {
  std::vector<int> emitted;
  std::vector<int> dropped;  ///< taken out again, because their statement or one that it needs could not run
  std::vector<int> raised;   ///< in the statement at which the finished loop raises
};

/// The same over many loops, for one form or one mutator.
struct FormCounts {
  std::int64_t emitted = 0;
  std::int64_t dropped = 0;
  std::int64_t raised = 0;
  std::int64_t kept = 0;  ///< in loops that the fuzzer added to its corpus

  FormCounts& operator+=(const FormCounts& other) {
    return *this = {emitted + other.emitted, dropped + other.dropped, raised + other.raised,
                    kept + other.kept};
  }
};

}  // namespace leakloop::generate
