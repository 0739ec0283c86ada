#include "properties/targets/waste_audit.h"

#include <cmath>

#include "engine/ops/ops.h"

namespace leakloop {
namespace {

/// Larger tensors take the same path through an op, and only take longer.
constexpr std::int64_t kMaxElementsAudited = 1 << 14;

std::string name_of_slot(const engine::Node& node, std::size_t slot) {
  return slot + 1 == node.saved.size() ? "its result" : fmt::format("input {}", slot);
}

std::vector<bool> wanted_of(const engine::Node& node) {
  std::vector<bool> wanted;
  wanted.reserve(node.inputs.size());
  for (const engine::Node::Input& input : node.inputs) wanted.push_back(static_cast<bool>(input.edge.node));
  return wanted;
}

/// One filling proves nothing, because a comparison gives the same answer for many. So there are values of
/// each sign and size, those that compare as false, and the op's own thresholds.
std::vector<Initializer> fillings_for(const Attrs& attrs) {
  std::vector<Initializer> fillings{Initializer::normal(), Initializer::uniform(-1e4, 1e4)};
  for (const double value : {0.0, 1.0, -1e30, 1e30, std::nan("")})
    fillings.push_back(Initializer::constant(value));
  if (const auto* scalars = std::get_if<Scalars>(&attrs)) {
    for (const double value : {scalars->first, scalars->second, (scalars->first + scalars->second) / 2})
      fillings.push_back(Initializer::constant(value));
  }
  return fillings;
}

std::vector<double> values_in(const engine::Tensor& tensor) {
  return tensor.defined() ? tensor.values() : std::vector<double>();
}

bool have_same_values(const engine::Tensor& first, const engine::Tensor& second) {
  return std::ranges::equal(values_in(first), values_in(second),
                            [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); });
}

}  // namespace

WasteAudit::WasteAudit(engine::Context& context, Trace& trace) : context_(context), trace_(trace) {
  context.autograd().observer = this;
}

void WasteAudit::note(Waste::Kind kind, const engine::Node& node, std::string tensor, std::string layout,
                      std::int64_t bytes) {
  if (trace_.waste) return;
  trace_.waste = {trace_.samples.size(), Waste{kind, std::string(node.name()), std::move(tensor),
                                               std::move(layout), wanted_of(node), bytes}};
}

void WasteAudit::recorded(const engine::Node& node, std::span<const engine::Tensor> inputs,
                          const engine::Tensor& result) {
  const auto check = [&](Waste::Kind kind, std::string name, const engine::Storage* storage,
                         const Layout& layout) {
    const auto is_given = [&](const engine::Tensor& input) { return input->storage.get() == storage; };
    // An op may choose strides with gaps, as for the gradient of a view. Those are not its scratch space.
    const std::int64_t shown = layout.extent() * size_of(layout.dtype);
    if (storage != nullptr && storage->bytes() > kMuchLarger * shown &&
        std::ranges::none_of(inputs, is_given))
      note(kind, node, std::move(name), to_string(layout), storage->bytes() - shown);
  };
  // A pack hook may have given an input other data.
  if (!context_.autograd().saved_tensor_hooks.empty()) return;
  check(Waste::Kind::LargeResult, "its result", result->storage.get(), result.layout());
  for (std::size_t slot = 0; slot < node.saved.size(); ++slot) {
    if (const engine::Saved* saved = node.saved[slot].get())
      check(Waste::Kind::PinsBase, name_of_slot(node, slot), saved->storage(), saved->layout());
  }
}

void WasteAudit::differentiated(const engine::Node& node, const engine::Tensor& grad,
                                std::span<const engine::Tensor> saved,
                                std::span<const engine::Tensor> /*results*/) {
  const auto is_affordable = [](const engine::Tensor& tensor) {
    return !tensor.defined() ||
           (tensor.layout().numel() > 0 && tensor.layout().numel() <= kMaxElementsAudited);
  };
  if (trace_.waste || !is_affordable(grad) || !std::ranges::all_of(saved, is_affordable)) return;
  const auto& op = static_cast<const engine::OpNode&>(node);
  std::optional<Call> real;
  for (std::size_t slot = 0; slot < node.saved.size(); ++slot) {
    const engine::Storage* storage = node.saved[slot] ? node.saved[slot]->storage() : nullptr;
    // Its bytes would be freed only if nothing holds them but the node and the tensor that it has unpacked.
    // By PyTorch's rules those are one tensor object, which the loop may hold too.
    const bool is_shared = storage != nullptr && saved[slot]->use_count() > 2;
    if (storage == nullptr || is_shared || storage->use_count() > 2 || saved[slot].layout().numel() == 1)
      continue;
    if (!real) {
      real = {copy_of(grad, {})};
      for (const engine::Tensor& each : saved) real->saved.push_back(copy_of(each, op.attrs()));
    }
    if (is_unused(op, *real, slot)) {
      note(Waste::Kind::Unused, node, name_of_slot(node, slot), to_string(saved[slot].layout()),
           storage->bytes());
    }
  }
}

void WasteAudit::released(engine::Node& node) {
  if (dynamic_cast<engine::OpNode*>(&node) == nullptr) return;
  std::int64_t bytes = 0;
  std::vector<engine::Object*> owned{&node};
  while (!owned.empty()) {
    engine::Object* object = owned.back();
    owned.pop_back();
    if (const auto* storage = dynamic_cast<engine::Storage*>(object)) bytes += storage->bytes();
    object->for_each_ref([&](std::string_view role, engine::AnyRef& ref) {
      // The earlier nodes have their own turn, and hooks are the loop's.
      const bool is_own = ref && role != "hooks" && dynamic_cast<engine::Node*>(ref.object()) == nullptr;
      if (is_own && ref.object()->use_count() == 1) owned.push_back(ref.object());
    });
  }
  if (bytes > 0) note(Waste::Kind::Outlives, node, "a tensor", fmt::format("{} bytes", bytes), bytes);
}

/// The real call is the proof. The others are for a tensor that only matters where another has some value.
bool WasteAudit::is_unused(const engine::OpNode& node, const Call& real, std::size_t slot) {
  bool is_telling = false;
  if (!is_indifferent(node, real, slot, is_telling)) return false;
  for (const Initializer& values : fillings_for(node.attrs())) {
    Call other{drawn_like(real.grad, {}, Initializer::normal())};
    for (const engine::Tensor& each : real.saved)
      other.saved.push_back(drawn_like(each, node.attrs(), values));
    if (!is_indifferent(node, std::move(other), slot, is_telling)) return false;
  }
  return is_telling;
}

/// Sets `is_telling` if the call had the chance to show a difference.
bool WasteAudit::is_indifferent(const engine::OpNode& node, Call call, std::size_t slot, bool& is_telling) {
  const std::vector<bool> wanted = wanted_of(node);
  const engine::Tensor original = call.saved[slot];
  const engine::Tensors expected = node.derivatives(call.grad, call.saved, wanted);
  bool has_changed = false;
  for (const Initializer& filling : fillings_for(node.attrs())) {
    call.saved[slot] = drawn_like(original, node.attrs(), filling);
    has_changed |= !have_same_values(call.saved[slot], original);
    if (!std::ranges::equal(node.derivatives(call.grad, call.saved, wanted), expected, have_same_values))
      return false;
  }
  // A formula may give zeros for these constants and shapes alone, as when its windows see only padding. A
  // gradient that is zero by definition runs no op.
  const auto says_something = [&](std::size_t input) {
    std::vector<bool> alone(wanted.size());
    alone[input] = wanted[input];
    const std::int64_t before = scratch_.autograd().operations;
    node.derivatives(call.grad, call.saved, alone);
    return scratch_.autograd().operations == before ||
           std::ranges::any_of(values_in(expected[input]), [](double value) { return std::isnormal(value); });
  };
  for (std::size_t input = 0; input < wanted.size(); ++input)
    has_changed = has_changed && says_something(input);
  is_telling |= has_changed;
  return true;
}

engine::Tensor WasteAudit::drawn_like(const engine::Tensor& tensor, const Attrs& attrs,
                                      const Initializer& values) {
  if (!tensor.defined() || tensor.layout().is_number) return tensor;
  const Layout layout = Layout::contiguous(tensor.sizes());
  if (is_floating(tensor.dtype())) return cast(engine::create(scratch_, layout, values), tensor.dtype());
  const engine::Tensor random = engine::create(scratch_, layout, Initializer::uniform(-4, 4));
  // The integers of an op that works along a dimension are indices, which must stay in range.
  if (const auto* along = std::get_if<Along>(&attrs)) return engine::apply(Op::Argsort, {random}, *along);
  return cast(cast(random, DType::Int64), tensor.dtype());
}

engine::Tensor WasteAudit::copy_of(const engine::Tensor& tensor, const Attrs& attrs) {
  if (!tensor.defined()) return {};
  if (tensor.layout().is_number)
    return engine::number(scratch_, context_.device().computes() ? tensor.item() : 2);
  // Meta has no values, so random ones stand for the real call there.
  if (!context_.device().computes()) return drawn_like(tensor, attrs, Initializer::normal());
  return engine::from_values(scratch_, tensor.sizes(), tensor.values(), tensor.dtype());
}

}  // namespace leakloop
