#include "properties/generate/survey.h"

#include "properties/loop/interpreter.h"
#include "properties/model/model.h"

namespace leakloop::generate {
namespace {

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

int rarity_of(const model::Tensor& tensor) {
  const model::Node* node = tensor.source.node.get();
  const bool is_packed = node != nullptr && std::ranges::any_of(node->saved, [](const auto& saved) {
                           return saved && saved->packed;
                         });
  const std::array<bool, 6> traits{static_cast<bool>(tensor.base),
                                   static_cast<bool>(tensor.hooks),
                                   tensor.retains,
                                   model::value_of(tensor.version) > 0,
                                   node != nullptr && node->role != model::Node::Role::Op,
                                   is_packed};
  return static_cast<int>(std::ranges::count(traits, true));
}

}  // namespace

Survey survey(const loop::Loop& loop) {
  loop::Program program = loop::compile(loop::Loop(loop));
  loop::Heap heap;
  model::Model model(heap);
  loop::Interpreter interpreter(program, heap, model, loop::Budget::for_campaigns(),
                                [](const auto&, const auto&) {});
  std::vector<std::optional<TensorOperand>> by_site(program.sites);
  interpreter.on_value = [&](const loop::Expr& expr, const loop::Value& value) {
    const std::optional<Variable> variable = value.is_tensor() ? describe("", value, model) : std::nullopt;
    if (variable) by_site[expr.site] = {0, *variable, rarity_of(value.as<model::Tensor>()), expr.site};
  };
  try {
    interpreter.set_up();
    interpreter.iterate();
    interpreter.iterate();
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): what was seen until then will do
  }

  Survey found;
  for (std::size_t i = 0; i < program.globals.size(); ++i) {
    if (auto variable = describe(program.globals[i], interpreter.variables().fields[i].second.value, model))
      found.globals.push_back(std::move(*variable));
  }
  loop::for_each_expression(program.loop.statements, [&](const loop::Expr& user) {
    const auto note_user = [&](const loop::Expr& operand) {
      if (by_site[operand.site] && by_site[operand.site]->user_site == 0)
        by_site[operand.site]->user_site = user.site;
    };
    if (user.kind == loop::Expr::Kind::Call && user.parts[0].kind == loop::Expr::Kind::Attribute)
      note_user(user.parts[0].parts[0]);
    std::ranges::for_each(user.parts, note_user);
  });
  const std::vector<loop::Expr*> operands = loop::operands(program.loop);
  for (int index = 0; index < std::ssize(operands); ++index) {
    // What `compile` leaves out, such as the arguments of print, has the site 0.
    const int site = operands[index]->site;
    if (site == 0 || !by_site[site]) continue;
    found.tensors.push_back(*by_site[site]);
    found.tensors.back().index = index;
  }
  return found;
}

std::vector<Variable> scope_at(const loop::Loop& loop, const loop::Place& place, const Survey& surveyed) {
  loop::Names lasting;
  loop::Names earlier;
  for (const loop::Stmt& stmt : loop.statements)
    loop::add_bound_names(stmt, &stmt == &loop.statements.back() ? earlier : lasting);
  for (std::size_t i = 0; i < place.index; ++i) loop::add_bound_names((*place.block)[i], earlier);

  std::vector<Variable> scope;
  for (const Variable& variable : surveyed.globals) {
    if (!lasting.contains(variable.name) && !earlier.contains(variable.name)) continue;
    scope.push_back(variable);
    scope.back().lasting = lasting.contains(variable.name);
  }
  return scope;
}

}  // namespace leakloop::generate
