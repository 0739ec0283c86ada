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

void insert(Block& block, std::size_t index, Statement statement) {
  block.insert(block.begin() + static_cast<std::ptrdiff_t>(index), std::move(statement));
}

}  // namespace

Generator::Generator(const TargetFile& target)
    : target_(target), records_(target.forms.size()), weights_(target.forms.size()) {
  for (int form = 0; form < std::ssize(weights_); ++form) reweigh(form);
  for (int form = static_cast<int>(weights_.size()); form-- > 0;) {
    if (!target.is_built_in && target.forms[form].is_own && weights_[form] > 0) unopened_.push_back(form);
  }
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

Statement Generator::statement_of(int form, Random& random, int depth) const {
  const Template& step = target_.forms[form].step;
  Statement statement = plain_statement(target_, form);
  for (std::size_t i = 0; i < statement.choices.size(); ++i)
    statement.choices[i] = static_cast<int>(random.below(step.choice_sizes()[i]));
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

Statement Generator::any_statement(Random& random, int depth, const std::set<std::string>& at_hand) const {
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

Block Generator::block(Random& random, int size, int depth) const {
  Block statements;
  std::set<std::string> at_hand;
  while (std::ssize(statements) < size) {
    const Form& form = target_.forms[statements.emplace_back(any_statement(random, depth, at_hand)).form];
    at_hand.insert(form.uses.begin(), form.uses.end());
    if (!form.makes.empty()) at_hand.insert(form.makes);
  }
  return statements;
}

std::optional<Statement> Generator::region(Random& random) const {
  const std::optional<int> form = draw(random, [](const Form& each) { return each.is_region; });
  if (!form) return std::nullopt;
  Statement statement = plain_statement(target_, *form);
  statement.choices = statement_of(*form, random, kMaxDepth).choices;
  return statement;
}

void Generator::complete(Step& step, Random& random) const {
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
  if (!unopened_.empty()) {
    step.body = {plain_statement(target_, unopened_.back())};
    unopened_.pop_back();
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

void Generator::change(Step& step, Random& random, const Step* donor) const {
  const std::vector<Place> all = places(step);
  const auto append = [&] { step.body.push_back(any_statement(random, 0, made_by(target_, step.body))); };
  if (all.empty()) return append();
  const Place place = random.pick(all);
  const int choice = random.between(0, 99);
  if (donor != nullptr && !donor->body.empty()) {
    const auto from = donor->body.begin() + static_cast<std::ptrdiff_t>(random.below(donor->body.size()));
    step.body.insert(step.body.end(), from, donor->body.end());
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
