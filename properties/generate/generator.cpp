#include "properties/generate/generator.h"

#include "properties/loop/edit.h"
#include "properties/loop/parser.h"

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

}  // namespace

void add_imports(loop::Loop& loop) {
  static const loop::Block kImports = loop::parse_block(
      "from torch.utils.checkpoint import checkpoint\nfrom torch import nn\nimport torch.nn.functional as F\n"
      "import torch\nfrom collections import deque\nfrom collections import OrderedDict\n");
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

loop::Loop draft_loop(Random& random, int size) {
  Draft draft(random, {}, {}, "i");
  for (int count = random.between(1, std::max(size, 1)); count > 0; --count) draft.statement();
  const Addition addition = draft.take();
  loop::Loop loop{parse_drafted(addition.set_up + "for i in range(100): pass")};
  if (!addition.body.empty()) loop.body() = parse_drafted(addition.body);
  add_imports(loop);
  return loop;
}

Specimen generate(std::uint64_t seed, int size) {
  Random random(seed);
  return repair(draft_loop(random, size), random);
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

}  // namespace leakloop::generate
