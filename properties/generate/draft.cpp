#include "properties/generate/draft.h"

#include "properties/loop/parser.h"

namespace leakloop::generate {
namespace {

using Kind = Variable::Kind;

constexpr int kMaxDepth = 3;
constexpr int kMaxIndent = 3;
constexpr int kStress = 5;

constexpr char kMark = '\1';

/// See Note [Form marks].
Text mark_of(int form) { return {kMark, static_cast<char>(form)}; }

/// Returns the text without its marks, and adds the line and the form of each to `marks`.
Text unmarked(std::string_view text, std::vector<std::pair<int, int>>& marks) {
  Text plain;
  plain.reserve(text.size());
  int line = 1;
  for (std::size_t at = text.find(kMark); at != std::string_view::npos; at = text.find(kMark)) {
    line += static_cast<int>(std::ranges::count(text.substr(0, at), '\n'));
    marks.emplace_back(line, static_cast<unsigned char>(text[at + 1]));
    plain.append(text.substr(0, at));
    text.remove_prefix(at + 2);
  }
  return plain.append(text);
}

/// A row of a table of forms, with the form's number.
template <class Form>
struct Numbered : Form {
  int number;
};

template <class Form>
std::vector<Numbered<Form>> numbered(std::initializer_list<std::span<const Form>> tables) {
  std::vector<Numbered<Form>> rows;
  for (const auto& table : tables) {
    for (const Form& form : table) rows.push_back({form, form_number(form.name)});
  }
  return rows;
}

/// The other features choose among ops that all own alike.
bool is_about_ownership(Feature feature) {
  using enum Feature;
  return std::ranges::count(std::array{Always, Arithmetic, Activations, Functions, Products, Reductions,
                                       Joins, Types, Windows, Layers},
                            feature) == 0;
}

/// Draws by weight from the forms whose feature is on.
template <class Form>
const Numbered<Form>& draw(Draft& draft, const std::vector<Numbered<Form>>& forms) {
  const auto weight_of = [&](const Numbered<Form>& form) {
    if (draft.form_weights.empty()) return draft.emphasis(form.feature) * form.weight;
    // The tables' weights are those of a likely loop, and a guided search is after the unlikely ones.
    return (draft.has(form.feature) ? 1 : 0) * (is_about_ownership(form.feature) ? 4 : 1) *
           draft.form_weights[form.number];
  };
  int total = 0;
  for (const Numbered<Form>& form : forms) total += weight_of(form);
  int left = draft.random.between(1, total);
  for (const Numbered<Form>& form : forms) {
    left -= weight_of(form);
    if (left <= 0) return form;
  }
  throw std::logic_error("there is no form to draw");
}

}  // namespace

Text fill(std::string_view pattern, std::initializer_list<Text> parts) {
  Text text;
  text.reserve(pattern.size() + 48);
  for (const Text& part : parts) {
    const std::size_t hole = pattern.find('$');
    text.append(pattern.substr(0, hole)).append(part);
    pattern.remove_prefix(hole + 1);
  }
  return text.append(pattern);
}

loop::Block parse_drafted(std::string_view text) {
  std::vector<std::pair<int, int>> marks;
  loop::Block block = loop::parse_block(unmarked(text, marks));
  auto next = marks.begin();
  loop::for_each_statement(block, [&](loop::Stmt& stmt) {
    for (; next != marks.end() && next->first <= stmt.position.line; ++next)
      stmt.forms.push_back(next->second);
  });
  return block;
}

loop::Expr parse_drafted(std::string_view text, loop::Stmt& owner) {
  std::vector<std::pair<int, int>> marks;
  loop::Expr expr = loop::parse_expression(unmarked(text, marks));
  for (const auto& [line, form] : marks) owner.forms.push_back(form);
  return expr;
}

Text number(std::int64_t value) { return std::to_string(value); }

Text sizes(const Dims& shape) {
  Text text;
  for (const std::int64_t size : shape) text += (text.empty() ? "" : ", ") + number(size);
  return shape.empty() ? "()" : text;
}

Draft::Draft(Random& source, std::vector<Variable> scope, loop::Names taken, Text loop_counter)
    : random(source), counter(std::move(loop_counter)), scope_(std::move(scope)), taken_(std::move(taken)) {
  choose_features();
  for (std::int64_t& size : sizes_) size = random.percent(1) ? random.of({0, 33, 130}) : random.between(1, 4);
}

void Draft::choose_features() {
  features_ = 1;
  const int density = random.of({15, 30, 30, 50, 80});
  for (unsigned feature = 1; feature < static_cast<unsigned>(Feature::Count); ++feature) {
    const bool central = feature == static_cast<unsigned>(Feature::Backward) ||
                         feature == static_cast<unsigned>(Feature::Carry);
    if (random.percent(central ? 60 : density)) features_ |= std::uint64_t{1} << feature;
  }
  for (Feature& feature : stressed_) {
    feature = static_cast<Feature>(random.below(static_cast<std::size_t>(Feature::Count)));
    features_ |= std::uint64_t{1} << static_cast<unsigned>(feature);
  }
}

int Draft::emphasis(Feature feature) const {
  if (feature == stressed_[0] || feature == stressed_[1]) return kStress;
  return has(feature) ? 1 : 0;
}

Dims Draft::shape() {
  const Variable* like =
      random.percent(70) ? find([](const Variable& v) { return v.kind == Kind::Tensor; }) : nullptr;
  if (like != nullptr) return like->shape;
  Dims drawn;
  for (int rank = has(Feature::Windows) && random.percent(60) ? 4 : random.of({0, 1, 1, 2, 2, 2, 2, 3});
       rank > 0; --rank) {
    drawn.push_back(drawn.numel() > 200 ? 1 : size());
  }
  return drawn;
}

Dims Draft::broadcastable(const Dims& shape) {
  if (shape.empty() || random.percent(70)) return shape;
  if (random.percent(60)) return random.percent(50) ? shape.without(0) : Dims{};
  Dims narrowed = shape;
  narrowed[random.between(0, shape.rank() - 1)] = 1;
  return narrowed;
}

Text Draft::tensor(const Dims& shape) {
  if (depth >= kMaxDepth || shape.rank() > 4 || shape.numel() > 20'000 || random.percent(depth * 30 + 10))
    return leaf(shape);
  return composed_tensor(shape);
}

Text Draft::composed_tensor(const Dims& shape) {
  static const auto kForms = numbered({op_forms(), shape_forms(), call_forms()});
  ++depth;
  const auto& form = draw(*this, kForms);
  const Text text = form.write(*this, shape);
  --depth;
  return text.empty() ? leaf(shape) : mark_of(form.number) + text;
}

Text Draft::leaf(const Dims& shape) {
  const int choice = random.between(0, 99);
  if (choice < 80) {
    if (const Variable* same =
            find([&](const Variable& v) { return v.kind == Kind::Tensor && v.shape == shape; })) {
      return use(*same);
    }
  }
  if (choice < 55) {
    if (const Variable* other = find([](const Variable& v) { return v.kind == Kind::Tensor; }))
      return adapt(Variable(*other), shape);
  }
  if (choice % 2 == 0) return constant(shape);
  if (!has(Feature::FreshLeaves) || random.percent(40)) return parameter(shape);
  tracked = true;
  return random.percent(70) ? fill("torch.rand($, requires_grad=True)", {sizes(shape)})
                            : constant(shape) + ".requires_grad_()";
}

/// Brings a variable into an expression of another shape, so that graphs connect.
Text Draft::adapt(const Variable& variable, const Dims& shape) {
  const Dims& from = variable.shape;
  if (shape.empty()) return use(variable) + random.of({".sum()", ".mean()"});
  if (from.rank() == shape.rank() && from.rank() <= 2 &&
      from.without(from.rank() - 1) == shape.without(shape.rank() - 1) &&
      from.back() * shape.back() < 20'000) {
    return fill("($ @ $)", {use(variable), parameter({from.back(), shape.back()})});
  }
  return fill("($$ $ $)", {use(variable), expands_to(from, shape) ? "" : ".sum()", random.of({"+", "*"}),
                           constant(shape)});
}

Text Draft::tracked_tensor(const Dims& shape) {
  const bool before = std::exchange(tracked, false);
  Text text = tensor(shape);
  if (!tracked) text = fill("($ $ $)", {text, random.of({"+", "*"}), parameter(broadcastable(shape))});
  tracked |= before;
  return text;
}

Text Draft::constant(const Dims& shape) {
  return fill("torch.$($)", {random.of({"rand", "rand", "rand", "randn", "ones", "zeros"}), sizes(shape)});
}

Text Draft::parameter(const Dims& shape) {
  const Variable* existing = find([&](const Variable& v) { return v.parameter && v.shape == shape; });
  if (existing != nullptr && random.percent(85)) return use(*existing);
  const bool wrapped = has(Feature::Layers) && random.percent(30);
  return use(declare_in_set_up(
      {fresh_name("w"), Kind::Tensor, shape, true, true},
      fill(wrapped ? "nn.Parameter(torch.rand($))" : "torch.rand($, requires_grad=True)", {sizes(shape)})));
}

Text Draft::condition() {
  if (has(Feature::GradAttribute) && random.percent(15)) {
    if (const Variable* tensor = find([](const Variable& v) { return v.kind == Kind::Tensor; }))
      return tensor->name + random.of({".requires_grad", ".is_leaf"});
  }
  const Variable* other =
      find([](const Variable& v) { return v.kind == Kind::Counter || v.kind == Kind::List; });
  Text subject = counter;
  if (other != nullptr && random.percent(50))
    subject = other->kind == Kind::List ? "len(" + other->name + ")" : other->name;
  const int period = random.between(2, 4);
  Text test =
      random.percent(60)
          ? fill("$ % $ $ $", {subject, number(period), random.of({"==", "==", "!="}),
                               number(random.between(0, period - 1))})
          : fill("$ $ $", {subject, random.of({"<", "<=", ">", ">=", "=="}), number(random.between(0, 5))});
  if (random.percent(85)) return test;
  return random.percent(30) ? "not " + test : fill("$ $ $", {test, random.of({"and", "or"}), condition()});
}

Text Draft::untracked(const std::function<Text()>& make) {
  const bool before = tracked;
  Text text = make();
  tracked = before;
  return text;
}

Text Draft::use(const Variable& variable) {
  tracked |= variable.tracked;
  return variable.name;
}

void Draft::statement() {
  static const auto kSimpleForms = numbered({data_forms()});
  static const auto kForms = numbered({data_forms(), autograd_forms(), control_forms()});
  const auto& form = draw(*this, indent >= kMaxIndent ? kSimpleForms : kForms);
  write(form, form.number);
}

void Draft::enclose(const Text& contents) {
  static const auto kForms = [] {
    auto forms = numbered({autograd_forms(), control_forms()});
    std::erase_if(forms, std::not_fn(&StatementForm::opens_block));
    for (StatementForm& form : forms) form.feature = Feature::Always;
    return forms;
  }();
  next_block_ = contents;
  const auto& form = draw(*this, kForms);
  write(form, form.number);
}

void Draft::write(const StatementForm& form, int number) {
  tracked = false;
  const std::size_t start = output().size();
  const std::size_t set_up_start = addition_.set_up.size();
  form.write(*this);
  if (output().size() > start) {
    output().insert(start, mark_of(number));
  } else if (addition_.set_up.size() > set_up_start) {
    addition_.set_up.insert(set_up_start, mark_of(number));
  }
}

void Draft::line(const Text& text) { output().append(indent, ' ').append(text).push_back('\n'); }

void Draft::block(const Text& header, const std::function<void()>& contents, bool always_runs) {
  line(header + ":");
  const std::size_t written = output().size();
  const int first_inside = next_name_;
  std::vector<Text> outside;
  for (const Variable& variable : scope_) outside.push_back(variable.name);
  ++indent;
  contents();
  if (output().size() == written) line("pass");
  --indent;
  if (always_runs || first_inside == next_name_) return;
  std::erase_if(scope_,
                [&](const Variable& v) { return !v.lasting && std::ranges::count(outside, v.name) == 0; });
}

void Draft::random_block(const Text& header, bool always_runs) {
  block(
      header,
      [&] {
        if (!next_block_.empty()) return line(std::exchange(next_block_, {}));
        for (int count = random.of({1, 1, 2, 3}); count > 0; --count) statement();
      },
      always_runs);
}

void Draft::in_set_up(const std::function<void()>& contents) {
  // What `contents` itself needs goes into the set-up first, so it is collected on the side.
  Text collected;
  std::vector<Variable> hidden;
  std::ranges::copy_if(scope_, std::back_inserter(hidden), std::not_fn(&Variable::lasting));
  std::erase_if(scope_, std::not_fn(&Variable::lasting));
  const auto before = std::tuple(std::exchange(diverted_, &collected), std::exchange(indent, 0),
                                 std::exchange(recording, true));
  contents();
  std::tie(diverted_, indent, recording) = before;
  std::erase_if(scope_, std::not_fn(&Variable::lasting));
  scope_.insert(scope_.end(), hidden.begin(), hidden.end());
  addition_.set_up += collected;
}

void Draft::function(const Text& header, std::span<const Text> parameters, const Dims& shape,
                     const std::function<void()>& body) {
  const bool before = std::exchange(in_function, true);
  block(header, [&] {
    for (const Text& name : parameters) declare({name, Kind::Tensor, shape});
    body();
  });
  std::erase_if(scope_, [&](const Variable& v) { return std::ranges::count(parameters, v.name) > 0; });
  in_function = before;
}

Text Draft::fresh_name(std::string_view stem) {
  while (true) {
    Text name = Text(stem) + number(next_name_++);
    if (!taken_.contains(name)) return name;
  }
}

Variable Draft::declare(Variable variable) {
  const auto same = std::ranges::find(scope_, variable.name, &Variable::name);
  if (same == scope_.end()) return scope_.emplace_back(std::move(variable));
  variable.lasting |= same->lasting;
  return *same = std::move(variable);
}

Variable Draft::declare_in_set_up(Variable variable, const Text& value) {
  addition_.set_up += variable.name + " = " + value + "\n";
  variable.lasting = true;
  return declare(std::move(variable));
}

void Draft::forget(const Text& name) {
  std::erase_if(scope_, [&](const Variable& v) { return v.name == name; });
}

Variable* Draft::find(const std::function<bool(const Variable&)>& wanted) {
  if (!focus.empty() && random.percent(85)) {
    const auto found = std::ranges::find(scope_, focus, &Variable::name);
    if (found != scope_.end() && wanted(*found)) return &*found;
  }
  // Newer variables weigh more, which makes graphs deep rather than wide.
  Variable* chosen = nullptr;
  std::size_t weight = 0;
  std::size_t total = 0;
  for (Variable& variable : scope_) {
    if (!wanted(variable)) continue;
    total += ++weight;
    if (random.below(total) < weight) chosen = &variable;
  }
  return chosen;
}

Variable Draft::bind(const Dims& shape, const std::function<Text()>& make, const Text& name) {
  tracked = false;
  const Text value = make();
  Variable variable{name.empty() ? fresh_name("t") : name, Kind::Tensor, shape, tracked && recording};
  line(variable.name + " = " + value);
  return declare(std::move(variable));
}

Variable Draft::some_tensor() {
  const Variable* found = find([](const Variable& v) { return v.kind == Kind::Tensor; });
  return found != nullptr ? *found : some_writable();
}

Variable Draft::some_tracked() {
  if (const Variable* found = find([](const Variable& v) { return v.kind == Kind::Tensor && v.tracked; });
      found != nullptr && random.percent(80)) {
    return *found;
  }
  if (!recording) return some_parameter();
  const Dims drawn = shape();
  return bind(drawn, [&] { return tracked_tensor(drawn); });
}

Variable Draft::some_parameter() {
  if (find([](const Variable& v) { return v.parameter; }) == nullptr) parameter(shape());
  return *find([](const Variable& v) { return v.parameter; });
}

Variable Draft::some_writable() {
  const Variable* found =
      find([&](const Variable& v) { return v.kind == Kind::Tensor && (!v.parameter || !recording); });
  if (found != nullptr && random.percent(75)) return *found;
  const Dims drawn = shape();
  if (has(Feature::Carry) && random.percent(40))
    return declare_in_set_up({fresh_name("s"), Kind::Tensor, drawn}, constant(drawn));
  return bind(drawn, [&] { return fill(random.of({"$.clone()", "$ + 1", "$ * 2"}), {tensor(drawn)}); });
}

Variable Draft::some_container(const Dims& shape) {
  const Variable* found = find(
      [&](const Variable& v) { return (v.kind == Kind::List || v.kind == Kind::Deque) && v.shape == shape; });
  if (found != nullptr && random.percent(85)) return *found;
  const Text first = random.percent(50) ? constant(shape) : "";
  if (random.percent(50)) return declare_in_set_up({fresh_name("xs"), Kind::List, shape}, "[" + first + "]");
  return declare_in_set_up({fresh_name("q"), Kind::Deque, shape},
                           fill("deque([$], maxlen=$)", {first, number(random.between(1, 4))}));
}

}  // namespace leakloop::generate
