#include "fuzz/mutations/mutator.h"

#include "properties/loop/edit.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"

namespace leakloop::fuzz {
namespace {

using generate::Random;

constexpr int kMaxStatements = 30;
constexpr int kAttempts = 20;
constexpr int kAttemptsToTrim = 4;
constexpr int kMaxStacked = 4;
constexpr int kFreshLoopSize = 5;
/// This bounds the memory of a long campaign, and of a bare fuzzer that mutates its own mutants.
constexpr std::size_t kMaxSurveys = 20'000;

/// The worst that a change can do to a loop. Looking for it takes time, so that is done only where it can
/// occur.
enum class Risk : std::uint8_t {
  None,
  UndefinedNames,
  BadSyntax,  ///< Some trees have no text, such as one that raises a number.
};

struct Mutation {
  std::string_view name;
  int weight;
  void (*change)(Mutant&);  ///< null for the first two, which do not change one loop
  Risk risk = Risk::None;
};

constexpr int kFreshLoop = 0;
constexpr int kCrossover = 1;
constexpr int kTrim = 2;

constexpr auto kMutations = std::to_array<Mutation>({
    {"fresh_loop", 6, nullptr},
    {"crossover", 4, nullptr, Risk::BadSyntax},
    {"trim", 0, take_away, Risk::UndefinedNames},
    {"extend_tensor", 30, extend_tensor},
    {"pass_through_op", 16, pass_through_op},
    {"view_tensors", 12, view_tensors},
    {"swap_in_tensor", 4, swap_in_tensor},
    {"checkpoint_expression", 7, checkpoint_expression},
    {"insert_statements", 5, insert_statements},
    {"repeat_statement", 4, repeat_statement},
    {"move_statement", 3, move_statement, Risk::BadSyntax},
    {"enclose_statements", 6, enclose_statements},
    {"change_literal", 1, change_literal},
    {"change_backward", 3, change_backward},
    {"delete_statement", 3, delete_statement, Risk::UndefinedNames},
    {"simplify_expression", 2, simplify_expression},
    {"unwrap_block", 1, unwrap_block, Risk::BadSyntax},
    {"bypass_op", 3, bypass_op, Risk::BadSyntax},
    {"bypass_variable", 2, bypass_variable, Risk::BadSyntax},
});

/// Removes the functions, classes, variables and imports of the set-up that nothing else names.
void remove_unused_set_up(loop::Loop& loop) {
  std::vector<std::string_view> named;
  std::vector<bool> is_unused(loop.statements.size());
  for (std::size_t i = loop.statements.size(); i-- > 0;) {
    using enum loop::Stmt::Kind;
    const loop::Stmt& stmt = loop.statements[i];
    const bool defines = stmt.kind == Def || stmt.kind == Class ||
                         (stmt.kind == Assign && stmt.exprs[0].kind == loop::Expr::Kind::Name);
    if (defines || stmt.is_import())
      is_unused[i] = std::ranges::count(named, defines ? stmt.exprs[0].text : loop::imported_name(stmt)) == 0;
    if (is_unused[i]) continue;
    const std::span single(&stmt, 1);
    loop::for_each_expression(single, [&](const loop::Expr& expr) {
      if (expr.kind == loop::Expr::Kind::Name) named.push_back(expr.text);
    });
  }
  for (std::size_t i = is_unused.size(); i-- > 0;) {
    if (is_unused[i]) loop::Place{&loop.statements, i}.replace({});
  }
}

bool can_be_parsed(std::string_view text) {
  try {
    loop::parse(text);
    return true;
  } catch (const loop::Refusal&) {
    return false;
  }
}

/// Makes a changed tree a loop again, with its imports and without statements that read undefined names.
void tidy(loop::Loop& loop, Risk risk) {
  // The first `for` at the top level is the loop, so none may stand in the set-up.
  for (std::size_t i = 0; i + 1 < loop.statements.size();) {
    const loop::Place place{&loop.statements, i};
    if (place->kind == loop::Stmt::Kind::For) {
      place.replace(std::move(place->body));
    } else {
      ++i;
    }
  }
  generate::add_imports(loop);
  if (risk >= Risk::UndefinedNames) loop::remove_dependents(loop);
  remove_unused_set_up(loop);
}

}  // namespace

const std::vector<std::string_view>& mutator_names() {
  static const std::vector<std::string_view> kNames = [] {
    std::vector<std::string_view> names;
    for (const Mutation& mutation : kMutations) names.push_back(mutation.name);
    return names;
  }();
  return kNames;
}

Mutator::Mutator() : mutator_yield_(kMutations.size()), form_yield_(generate::form_names().size()) {}

std::vector<int> Mutator::weights() const {
  std::vector<int> weights(kMutations.size());
  for (std::size_t i = 0; i < weights.size(); ++i)
    weights[i] = kMutations[i].weight * mutator_yield_.weights()[i];
  return weights;
}

Mutant Mutator::begin(std::string_view text, Random& random) {
  if (last_parent_.statements.empty() || text != last_text_) {
    last_parent_ = loop::parse(text);
    last_text_ = text;
  }
  const std::size_t key = std::hash<std::string_view>()(text);
  auto surveyed = surveys_.find(key);
  if (surveyed == surveys_.end()) surveyed = surveys_.emplace(key, generate::survey(last_parent_)).first;
  Mutant mutant(last_parent_, surveyed->second, random, form_yield_.weights());
  if (const auto rare = rare_sites_.find(key); rare != rare_sites_.end() && !rare->second.empty())
    mutant.rare_site = random.pick(rare->second);
  return mutant;
}

std::optional<Input> Mutator::apply(std::vector<int> mutators, std::string_view text, std::size_t max_size,
                                    Random& random, std::string_view donor) {
  if (surveys_.size() > kMaxSurveys) surveys_.clear();
  loop::Loop changed;
  Risk risk = Risk::None;
  if (mutators[0] == kFreshLoop) {
    // These have the generator's own weights, so that the forms that guidance neglects are still tried.
    changed = generate::draft_loop(random, kFreshLoopSize);
  } else {
    Mutant mutant = begin(text, random);
    for (const int mutator : mutators) {
      if (mutator == kCrossover) {
        Mutant other = begin(donor, random);
        splice(mutant, other);
      } else {
        kMutations[mutator].change(mutant);
      }
      risk = std::max(risk, kMutations[mutator].risk);
      if (mutant.loop.body().empty()) mutant.loop.body().emplace_back();
    }
    changed = std::move(mutant.loop);
    tidy(changed, risk);
  }
  // Repair runs the model, which is not worth it for a loop that cannot be used.
  Input input{.text = loop::print(changed), .mutators = std::move(mutators)};
  if (loop::count_statements(changed) > kMaxStatements || input.text == text || input.text.size() > max_size)
    return std::nullopt;
  if (risk == Risk::BadSyntax && !can_be_parsed(input.text)) return std::nullopt;
  input.specimen = generate::repair(std::move(changed), random);
  input.text = loop::print(input.specimen.program.loop);
  if (input.text == text || input.text.size() > max_size) return std::nullopt;
  return input;
}

std::optional<Input> Mutator::mutate(std::string_view text, std::size_t max_size, std::uint64_t seed) {
  Random random(seed);
  std::vector<int> chances = weights();
  chances[kCrossover] = 0;
  bool is_loop = !text.empty();
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    try {
      std::vector<int> mutators{is_loop ? static_cast<int>(random.weighted(chances)) : kFreshLoop};
      // Most of an input's cost is that of its parent, so it is given several changes.
      for (int more = mutators[0] == kFreshLoop ? 0 : random.between(0, kMaxStacked - 1); more > 0; --more) {
        if (const int next = static_cast<int>(random.weighted(chances)); next != kFreshLoop)
          mutators.push_back(next);
      }
      if (std::optional<Input> input = apply(std::move(mutators), text, max_size, random)) return input;
    } catch (const loop::Refusal&) {
      is_loop = false;
    }
  }
  return std::nullopt;
}

std::optional<Input> Mutator::cross_over(std::string_view text, std::string_view donor, std::size_t max_size,
                                         std::uint64_t seed) {
  Random random(seed);
  try {
    return random.weighted(weights()) == kCrossover ? apply({kCrossover}, text, max_size, random, donor)
                                                    : std::nullopt;
  } catch (const loop::Refusal&) {
    return std::nullopt;
  }
}

std::optional<Input> Mutator::trim(std::string_view text, std::uint64_t seed) {
  Random random(seed);
  for (int attempt = 0; attempt < kAttemptsToTrim; ++attempt) {
    if (std::optional<Input> input = apply({kTrim}, text, text.size() - 1, random)) return input;
  }
  return std::nullopt;
}

void Mutator::note_rare_sites(std::string_view text, std::vector<int> sites) {
  rare_sites_[std::hash<std::string_view>()(text)] = std::move(sites);
}

void Mutator::learn(std::span<const int> mutators, std::span<const int> forms, std::int64_t work,
                    bool was_kept) {
  mutator_yield_.record(mutators, work, was_kept);
  form_yield_.record(forms, work, was_kept);
}

std::string reduce(std::string_view text, std::size_t max_size, std::uint64_t seed) {
  Random random(seed);
  const generate::Survey unused;
  try {
    const loop::Loop original = loop::parse(text);
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      Mutant mutant(original, unused, random);
      random.of({delete_many, delete_many, delete_unread, delete_statement, delete_statement, unwrap_block,
                 bypass_op, bypass_variable})(mutant);
      loop::remove_dependents(mutant.loop);
      loop::remove_unused_imports(mutant.loop);
      if (std::string smaller = loop::print(mutant.loop); smaller.size() <= max_size) return smaller;
    }
  } catch (const loop::Refusal&) {  // NOLINT(bugprone-empty-catch): nothing can be taken from what is no loop
  }
  return "";
}

}  // namespace leakloop::fuzz
