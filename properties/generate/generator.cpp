#include "properties/generate/generator.h"

#include "properties/loop/edit.h"
#include "properties/loop/parser.h"
#include "properties/model/model.h"

namespace leakloop::generate {
namespace {

using loop::Stmt;

constexpr int kRepairs = 8;
constexpr int kPercentLeftRaising = 40;

/// Gives each statement and expression the number of its statement as its line.
void number_statements(loop::Loop& loop) {
  int line = 0;
  loop::for_each_statement(loop.statements, [&](Stmt& stmt) {
    stmt.position.line = ++line;
    for (loop::Expr& expr : stmt.exprs)
      loop::for_each_part(expr, [&](loop::Expr& part) { part.position.line = line; });
  });
}

/// Gives the backward calls at a line the `retain_graph=True` with which people silence "backward twice".
bool retain_graph_at(loop::Loop& loop, int line) {
  using Kind = loop::Expr::Kind;
  static const loop::Expr kOption = loop::parse_expression("f(retain_graph=True)").parts[1];
  bool changed = false;
  loop::for_each_expression(loop.statements, [&](loop::Expr& expr) {
    if (expr.position.line != line || expr.kind != Kind::Call || expr.parts[0].text != "backward" ||
        expr.parts.back().kind == Kind::Keyword)
      return;
    expr.parts.push_back(kOption);
    changed = true;
  });
  return changed;
}

void remove_or_catch(loop::Loop& loop, int line, bool catchable, Random& random) {
  const std::vector<loop::Place> places = loop::places(loop);
  const auto culprit =
      std::ranges::find(places, line, [](const loop::Place& place) { return place->position.line; });
  if (culprit == places.end()) {
    loop = loop::parse("import torch\nfor i in range(100): pass");
  } else if (catchable && (*culprit)->kind == Stmt::Kind::Expression && random.percent(20)) {
    loop::catch_errors(*culprit);
  } else {
    culprit->replace({});
    loop::remove_dependents(loop);
  }
}

/// The forms that wrote a loop, sorted.
std::vector<int> forms_of(const loop::Loop& loop) {
  std::vector<int> forms;
  loop::for_each_statement(loop.statements, [&](const Stmt& stmt) {
    forms.insert(forms.end(), stmt.forms.begin(), stmt.forms.end());
  });
  std::ranges::sort(forms);
  return forms;
}

std::optional<Variable> describe(const std::string& name, const loop::Value& value, loop::Machine& machine) {
  using Kind = Variable::Kind;
  const auto is_usable = [](const loop::Value& tensor) {
    return tensor.is_tensor() && tensor.layout().dtype == DType::Float32 && tensor.rank() <= 4 &&
           tensor.layout().numel() <= 20'000;
  };
  if (is_usable(value)) {
    const bool tracked = machine.requires_grad(value);
    return Variable{name, Kind::Tensor, value.sizes(), tracked,
                    tracked && !value.as<model::Tensor>().source.node};
  }
  if (value.is(loop::Type::List) || value.is(loop::Type::Deque)) {
    const auto& entries = value.as<loop::Sequence>();
    if (entries.size() == 0 || !is_usable(entries[0])) return std::nullopt;
    return Variable{name, value.is(loop::Type::List) ? Kind::List : Kind::Deque, entries[0].sizes(),
                    machine.requires_grad(entries[0])};
  }
  if (value.is(loop::Type::Int)) return Variable{name, Kind::Counter};
  if (value.is(loop::Type::Layer)) return Variable{name, Kind::Layer};
  if (value.is(loop::Type::Optimizer)) return Variable{name, Kind::Optimizer};
  return std::nullopt;
}

}  // namespace

void add_imports(loop::Loop& loop) {
  static const loop::Block kImports = loop::parse_block(
      "from torch.utils.checkpoint import checkpoint\nfrom torch import nn\nimport torch.nn.functional as F\n"
      "import torch\nfrom collections import deque\n");
  static const std::vector<std::string> kNames = [] {
    std::vector<std::string> names;
    for (const Stmt& import : kImports) names.push_back(loop::imported_name(import));
    return names;
  }();
  std::vector<bool> wanted(kNames.size());
  const auto note = [&](std::string_view name, bool is_wanted) {
    if (const auto found = std::ranges::find(kNames, name); found != kNames.end())
      wanted[found - kNames.begin()] = is_wanted;
  };
  loop::for_each_expression(loop.statements, [&](const loop::Expr& expr) {
    if (expr.kind == loop::Expr::Kind::Name) note(expr.text, true);
  });
  for (const Stmt& stmt : loop.statements) {
    if (stmt.is_import()) note(loop::imported_name(stmt), false);
  }
  for (std::size_t i = 0; i < kImports.size(); ++i) {
    if (wanted[i]) loop.statements.insert(loop.statements.begin(), kImports[i]);
  }
}

Specimen predict(loop::Loop loop) {
  Specimen specimen{loop::compile(std::move(loop))};
  specimen.prediction = model::predict(specimen.program, loop::Budget::for_campaigns());
  return specimen;
}

Specimen repair(loop::Loop loop, Random& random) {
  const bool may_raise = random.percent(kPercentLeftRaising);
  const std::vector<int> emitted = forms_of(loop);
  for (int round = 0;; ++round) {
    number_statements(loop);
    std::optional<loop::Program> program;
    try {
      program = loop::compile(std::move(loop));
      model::Prediction prediction = model::predict(*program, loop::Budget::for_campaigns());
      if (!prediction.trace.error || may_raise || round >= kRepairs) {
        if (round > 0)
          std::ranges::set_difference(emitted, forms_of(program->loop),
                                      std::back_inserter(program->loop.dropped_forms));
        return {std::move(*program), std::move(prediction)};
      }
      const Raised& error = *prediction.trace.error;
      loop = std::move(program->loop);
      if (random.percent(75) && retain_graph_at(loop, error.line)) continue;
      remove_or_catch(loop, error.line, error.type == "RuntimeError", random);
    } catch (const loop::Refusal& refusal) {
      if (program) loop = std::move(program->loop);
      remove_or_catch(loop, refusal.position.line, false, random);
    }
  }
}

Specimen generate(std::uint64_t seed, int size) {
  Random random(seed);
  Draft draft(random, {}, {}, "i");
  for (int count = random.between(1, std::max(size, 1)); count > 0; --count) draft.statement();
  const Addition addition = draft.take();
  loop::Loop loop{parse_drafted(addition.set_up + "for i in range(100): pass")};
  if (!addition.body.empty()) loop.body() = parse_drafted(addition.body);
  add_imports(loop);
  return repair(std::move(loop), random);
}

FormUses form_uses(const Specimen& specimen) {
  const loop::Loop& loop = specimen.program.loop;
  const std::optional<Raised>& error = specimen.prediction.trace.error;
  FormUses uses{loop.dropped_forms, loop.dropped_forms};
  loop::for_each_statement(loop.statements, [&](const Stmt& stmt) {
    uses.emitted.insert(uses.emitted.end(), stmt.forms.begin(), stmt.forms.end());
    if (error && stmt.position.line == error->line) uses.raised = stmt.forms;
  });
  return uses;
}

std::vector<Variable> scope_at(const loop::Loop& loop, const loop::Place& place) {
  loop::Names lasting;
  loop::Names earlier;
  for (const Stmt& stmt : loop.statements)
    loop::add_bound_names(stmt, &stmt == &loop.statements.back() ? earlier : lasting);
  for (std::size_t i = 0; i < place.index; ++i) loop::add_bound_names((*place.block)[i], earlier);

  const loop::Program program = loop::compile(loop::Loop(loop));
  loop::Heap heap;
  model::Model model(heap);
  loop::Interpreter interpreter(program, heap, model, loop::Budget::for_campaigns(),
                                [](const auto&, const auto&) {});
  try {
    interpreter.set_up();
    interpreter.iterate();
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): what was bound until then will do
  }
  std::vector<Variable> scope;
  for (std::size_t i = 0; i < program.globals.size(); ++i) {
    const std::string& name = program.globals[i];
    std::optional<Variable> variable = describe(name, interpreter.variables().fields[i].second.value, model);
    if (!variable || (!lasting.contains(name) && !earlier.contains(name))) continue;
    variable->lasting = lasting.contains(name);
    scope.push_back(std::move(*variable));
  }
  return scope;
}

}  // namespace leakloop::generate
