#include "steps/generator.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace leakloop::steps {
namespace {

constexpr int kMaxDepth = 2;
constexpr int kMaxStatements = 20;
constexpr int kAttempts = 10;
/// A step that is sure to meet a known cause is still drawn now and then, because it may also meet another.
constexpr int kMaxAvoidedPercent = 90;
/// In a target that extends another, this share of the statements is its own.
constexpr int kOwnPercent = 45;
/// In a step that has operands, this share of the changes is to them.
constexpr int kOperandPercent = 50;
/// Weights are whole numbers, and a costly form's may be a small fraction of the usual one.
constexpr double kWeightScale = 1000;

bool nests(const Form& form) { return form.step.blocks() > 0 || form.step.may_have(Piece::Kind::Function); }

/// Most statements go on with the tensor that was last used, so that features meet on one graph.
int some_variable(Random& random, int latest_percent) {
  return random.percent(latest_percent) ? Statement::kLatest : -random.between(2, 61);
}

/// The variables other than tensors that these statements leave for later ones.
std::set<std::string> made_by(const TargetFile& target, const Block& block) {
  std::set<std::string> variables;
  for (const Statement& statement : block) variables.insert(target.forms[statement.form].makes);
  variables.erase("");
  return variables;
}

std::vector<Place> with_operands(Step& step) {
  std::vector<Place> all = places(step);
  std::erase_if(all, [](const Place& place) { return place->operands.empty(); });
  return all;
}

void insert(Block& block, std::size_t index, Statement statement) {
  block.insert(block.begin() + static_cast<std::ptrdiff_t>(index), std::move(statement));
}

}  // namespace

Generator::Generator(const TargetFile& target, bool hunts_waste)
    : target_(target), records_(target.forms.size()), weights_(target.forms.size()) {
  for (int form = 0; form < std::ssize(weights_); ++form) {
    reweigh(form);
    if (!target.forms[form].operands.empty()) operands_.try_emplace(form, target.forms[form].operands);
  }
  if (!target.is_built_in) plan_opening(hunts_waste);
}

/// Each change is tried with the base's commonest last statement, such as a backward pass, and then without.
void Generator::plan_opening(bool hunts_waste) {
  Block ending;
  int ending_weight = 0;
  std::multimap<int, Statement> tours;  // by their places, so that the forms take turns
  for (int number = 0; number < std::ssize(weights_); ++number) {
    const Form& form = target_.forms[number];
    if (weights_[number] == 0) continue;
    const Statement plain = plain_statement(target_, number);
    if (form.is_own) opening_.push_back({plain});
    if (form.is_own && hunts_waste && !operands_.contains(number)) tours.emplace(0, plain);
    if (form.is_own && operands_.contains(number)) {
      int place = 0;
      tours.emplace(place, plain);
      OperandSearch& search = operands_.at(number);
      for (Variations& operands : hunts_waste ? search.subsets(std::string(kRequiresGrad)) : search.tour())
        tours.emplace(++place, plain)->second.operands = std::move(operands);
    }
    const bool is_ending =
        form.is_basic && form.step.may_have(Piece::Kind::First) && !form.step.may_have(Piece::Kind::Out);
    if (!form.is_own && is_ending && form.weight > ending_weight) {
      ending_weight = form.weight;
      ending = {plain};
    }
  }
  for (const auto& [place, statement] : tours) {
    insert(opening_.emplace_back(ending), 0, statement);
    if (!ending.empty() && !hunts_waste) opening_.back().push_back(statement);
  }
}

void Generator::note_call(int form, const Variations& operands, bool has_returned) {
  if (!operands.empty()) operands_.at(form).learn(operands, has_returned);
}

void Generator::reweigh(int form) {
  const Record& record = records_[form];
  // The geometric mean is hardly moved by a lazy import, or by a costly neighbour.
  const double cost = std::exp(std::max(record.log_work / (record.steps + 1), 0.0));
  const double weight = kWeightScale * target_.forms[form].weight / cost;
  weights_[form] = target_.forms[form].why_skipped.empty() ? std::max(static_cast<int>(weight), 1) : 0;
}

void Generator::note_work(const Step& step, std::int64_t work) {
  const FormSet forms = forms_of(step);
  for (auto& [known, hits] : hits_) hits.steps += std::ranges::includes(forms, known) ? 1 : 0;
  for (const int form : forms) {
    records_[form].log_work += std::log(static_cast<double>(work + 1) / kUsualWork);
    ++records_[form].steps;
    reweigh(form);
  }
}

void Generator::note_known_cause(const FormSet& forms) {
  ++hits_.try_emplace(forms, Hits{.steps = 2}).first->second.known;
}

std::optional<int> Generator::draw(Random& random, const Filter& filter) const {
  std::vector<int> weights = weights_;
  for (std::size_t form = 0; form < weights.size(); ++form) {
    if (!filter(target_.forms[form])) weights[form] = 0;
  }
  if (std::ranges::max(weights) == 0) return std::nullopt;
  return static_cast<int>(random.weighted(weights));
}

Statement Generator::statement_of(int form, Random& random, int depth) {
  const Template& step = target_.forms[form].step;
  Statement statement = plain_statement(target_, form);
  for (std::size_t i = 0; i < statement.choices.size(); ++i)
    statement.choices[i] = static_cast<int>(random.below(step.choice_sizes()[i]));
  if (operands_.contains(form)) statement.operands = operands_.at(form).draw(random);
  statement.first = some_variable(random, 70);
  statement.second = some_variable(random, 25);
  // If a statement that binds an old name raises, the later ones still have a tensor to go on with.
  const bool makes_tensor = !step.may_have(Piece::Kind::First);
  statement.out = makes_tensor || random.percent(50) ? Statement::kOpen : some_variable(random, 90);
  for (Block& inner : statement.blocks) {
    inner = block(random, random.between(1, 3), depth + 1);
    for (Statement& each : inner) each.is_caught = random.percent(60);
  }
  if (step.may_have(Piece::Kind::Function)) {
    statement.function = block(random, random.of({0, 1, 1, 1, 1, 2, 2, 3}), depth + 1);
    statement.function_raises = random.percent(10);
  }
  return statement;
}

Statement Generator::any_statement(Random& random, int depth, const std::set<std::string>& at_hand) {
  const Filter fits = [&](const Form& form) { return depth < kMaxDepth || !nests(form); };
  std::optional<int> form;
  if (target_.extends && random.percent(kOwnPercent)) {
    form = draw(random, [&](const Form& each) { return each.is_own && fits(each); });
  } else if (!at_hand.empty() && random.percent(60)) {
    form = draw(random, [&](const Form& each) {
      return !each.uses.empty() && at_hand.contains(each.uses[0]) && fits(each);
    });
  }
  if (!form) form = draw(random, fits);
  return statement_of(*form, random, depth);
}

Block Generator::block(Random& random, int size, int depth) {
  Block statements;
  std::set<std::string> at_hand;
  while (std::ssize(statements) < size) {
    const Form& form = target_.forms[statements.emplace_back(any_statement(random, depth, at_hand)).form];
    at_hand.insert(form.uses.begin(), form.uses.end());
    if (!form.makes.empty()) at_hand.insert(form.makes);
  }
  return statements;
}

std::optional<Statement> Generator::region(Random& random) {
  const std::optional<int> form =
      draw(random, [&](const Form& each) { return each.is_region && target_.has_regions; });
  if (!form) return std::nullopt;
  Statement statement = plain_statement(target_, *form);
  statement.choices = statement_of(*form, random, kMaxDepth).choices;
  return statement;
}

void Generator::complete(Step& step, Random& random) {
  const auto is_own = [&](int form) { return target_.forms[form].is_own; };
  if (target_.extends && std::ranges::none_of(forms_of(step), is_own)) {
    if (const std::optional<int> own = draw(random, [](const Form& form) { return form.is_own; }))
      insert(step.body, random.below(step.body.size() + 1), statement_of(*own, random, 0));
  }
  repair(target_, step, [&](const std::string& variable) {
    const std::optional<int> maker = draw(
        random, [&](const Form& form) { return variable.empty() ? form.is_tensor : form.makes == variable; });
    // If every maker is skipped, the statement is dropped.
    return statement_of(maker.value_or(0), random, kMaxDepth);
  });
}

bool Generator::is_wanted(const Step& step, Random& random) const {
  const FormSet forms = forms_of(step);
  int known_percent = 0;
  for (const auto& [known, hits] : hits_) {
    if (2 * hits.known > hits.steps && std::ranges::includes(forms, known))
      known_percent = std::clamp(100 * hits.known / hits.steps, known_percent, kMaxAvoidedPercent);
  }
  return !step.body.empty() && count_statements(step) <= kMaxStatements && !random.percent(known_percent);
}

Step Generator::generate(Random& random, int size) {
  Step step;
  if (!opening_.empty()) {
    step.body = std::move(opening_.front());
    opening_.pop_front();
    complete(step, random);
    if (!step.body.empty()) return step;
  }
  for (int attempt = 0; attempt < kAttempts && (attempt == 0 || !is_wanted(step, random)); ++attempt) {
    step = {block(random, random.between((size + 2) / 3, size), 0),
            random.percent(20) ? region(random) : std::nullopt};
    complete(step, random);
  }
  return step;
}

void Generator::change(Step& step, Random& random, const Step* donor) {
  const std::vector<Place> all = places(step);
  const auto append = [&] { step.body.push_back(any_statement(random, 0, made_by(target_, step.body))); };
  if (all.empty()) return append();
  const Place place = random.pick(all);
  const int choice = random.between(0, 99);
  if (donor != nullptr && !donor->body.empty()) {
    const auto from = donor->body.begin() + static_cast<std::ptrdiff_t>(random.below(donor->body.size()));
    step.body.insert(step.body.end(), from, donor->body.end());
  } else if (const std::vector<Place> varied = with_operands(step);
             !varied.empty() && random.percent(kOperandPercent)) {
    const Place& each = random.pick(varied);
    each->operands = operands_.at(each->form).mutate(each->operands, random);
  } else if (choice < 45) {
    // A step joins the corpus for what its last statement did, so the likeliest next feature lies just
    // beyond.
    append();
  } else if (choice < 60) {
    insert(*place.block, place.index + random.below(2),
           any_statement(random, place.depth, made_by(target_, *place.block)));
  } else if (choice < 68) {
    const int out = place->out;
    (*place = any_statement(random, place.depth)).out = out;
  } else if (choice < 76) {
    const Statement other = statement_of(place->form, random, kMaxDepth);
    place->choices = other.choices;
    place->function_raises = other.function_raises;
  } else if (choice < 80) {
    (random.percent(50) ? place->first : place->second) = some_variable(random, 30);
  } else if (choice < 84) {
    place.unwrap();
  } else if (choice < 87) {
    step.region = region(random);
  } else if (const std::optional<int> outer = draw(random, nests)) {
    // The statements from here on go into a block, or this one goes into a function.
    Statement around = statement_of(*outer, random, kMaxDepth);
    const auto first = place.block->begin() + static_cast<std::ptrdiff_t>(place.index);
    if (around.blocks.empty()) {
      around.first = std::exchange(first->first, Statement::kOpen);
      around.out = first->out;
      around.function = {std::move(*first)};
      around.function[0].is_caught = false;
    } else {
      const auto end = first + random.between(1, static_cast<int>(place.block->end() - first));
      around.blocks[0].assign(first, end);
      place.block->erase(first + 1, end);
    }
    *place = std::move(around);
  }
}

std::vector<Step> Generator::solutions(Step parent, const Comparison& comparison) const {
  std::vector<Step> steps;
  for (const Place& place : with_operands(parent)) {
    const Variations original = place->operands;
    for (Variations& operands : operands_.at(place->form).solutions(original, comparison)) {
      place->operands = std::move(operands);
      repair(target_, steps.emplace_back(parent));
    }
    place->operands = original;
  }
  return steps;
}

Step Generator::mutate(const Step& parent, Random& random, const Step* donor) {
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Step step = parent;
    change(step, random, donor);
    for (int more = random.between(0, 2); more > 0; --more) change(step, random, nullptr);
    complete(step, random);
    const bool is_shallow =
        std::ranges::all_of(places(step), [](const Place& place) { return place.depth <= kMaxDepth + 1; });
    if (step != parent && is_shallow && is_wanted(step, random)) return step;
  }
  return generate(random);
}

}  // namespace leakloop::steps
