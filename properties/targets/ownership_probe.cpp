#include "properties/targets/ownership_probe.h"

#include <bit>

#include "engine/autograd/backward_pass.h"

namespace leakloop {
namespace {

using Traits = OwnershipProbe::Traits;

constexpr std::size_t kMaxNodesNoted = 48;
constexpr int kTraitsInAFeature = 3;

// clang-format off
enum class Trait : std::uint8_t {
  // Of a tensor.
  Constant, View, RestrictedView, StaleView, WatchedBase, Changed,
  // Of a node, and some of them of a tensor that it made.
  Leaf, Function, ViewUpdate, Hooked, SeveralHooks, Retained, SeveralOutputs, SeveralSaved, SavesOutput, Released, ReachedBefore,
  // Of what a node has saved, or of the saved-tensor hooks that are in force.
  Packed, Checkpointed, NestedCheckpoint,
  // Of the moment.
  NoGrad, InPass, RetainGraph, CreateGraph, Raised,
};
// clang-format on

Traits when(bool holds, Trait trait) { return static_cast<Traits>(holds) << static_cast<unsigned>(trait); }

/// How many checkpoints stand behind a packed value or a pack hook, each holding the input of the next.
int checkpoints_behind(const engine::Object& object, int limit = 2) {
  const int own = object.kind() == "checkpoint" ? 1 : 0;
  int behind = 0;
  const_cast<engine::Object&>(object).for_each_ref([&](std::string_view role, engine::AnyRef& ref) {
    if (ref && own < limit && (role == "checkpoint" || role == "saved" || role == "packed"))
      behind = std::max(behind, checkpoints_behind(*ref.object(), limit - own));
  });
  return own + behind;
}

Traits packing_traits(const engine::Object& packer) {
  return when(true, std::array{Trait::Packed, Trait::Checkpointed,
                               Trait::NestedCheckpoint}[checkpoints_behind(packer)]);
}

Traits kind_traits(const engine::Node& node) {
  const std::string_view name = node.name();
  return when(name == "Accumulate", Trait::Leaf) | when(name == "Function", Trait::Function) |
         when(name == "ViewUpdate", Trait::ViewUpdate);
}

Traits hook_traits(const engine::Ref<engine::HookList>& hooks) {
  if (!hooks || hooks->entries.empty()) return 0;
  return when(true, hooks->entries.size() > 1 ? Trait::SeveralHooks : Trait::Hooked);
}

Traits node_traits(const engine::Node& node) {
  Traits traits = kind_traits(node) | when(node.outputs.size() > 1, Trait::SeveralOutputs) |
                  when(node.released, Trait::Released);
  for (std::size_t i = 0; i < node.outputs.size(); ++i)
    traits |= hook_traits(node.hooks(i)) |
              when(static_cast<bool>(node.outputs[i].retainer.lock()), Trait::Retained);
  for (const engine::Ref<engine::Saved>& saved : node.saved) {
    if (saved)
      traits |= when(saved->is_output(), Trait::SavesOutput) |
                (saved->packed() != nullptr ? packing_traits(*saved->packed()) : 0);
  }
  return traits;
}

Traits tensor_traits(const engine::Tensor& tensor) {
  if (!tensor.defined()) return 0;
  Traits traits = when(static_cast<bool>(tensor->base), Trait::View);
  if (!tensor.requires_grad()) return traits | when(true, Trait::Constant);
  if (const engine::TensorImpl* base = tensor->base.get()) {
    traits |= when(tensor->origin != engine::ViewOrigin::Ordinary, Trait::RestrictedView) |
              when(tensor->history_version != tensor->version.value(), Trait::StaleView) |
              when(base->hooks || base->retains_grad, Trait::WatchedBase);
  }
  return traits | (tensor->history.node ? kind_traits(*tensor->history.node) : when(true, Trait::Leaf)) |
         hook_traits(tensor->hooks) | when(tensor->retains_grad, Trait::Retained) |
         when(tensor->version.value() > 0, Trait::Changed);
}

/// Adds a feature for each way of adding `count` of the traits in `left` to `chosen`.
void add_combinations(std::uint64_t chosen, Traits left, int count, int site,
                      std::vector<OwnershipFeature>& features) {
  if (count == 0 || std::popcount(left) <= count) {
    features.push_back({mix(mix(0, chosen | (count == 0 ? 0 : left)), 0), site});
    return;
  }
  const Traits first = left & -left;
  add_combinations(chosen | first, left ^ first, count - 1, site, features);
  add_combinations(chosen, left ^ first, count, site, features);
}

}  // namespace

void OwnershipProbe::add(Situation situation, bool is_of_node) {
  const std::uint64_t use = (2 * static_cast<std::uint64_t>(situation.use) + (is_of_node ? 1 : 0)) << 32U;
  if (std::ranges::count(noted_, use | situation.traits) > 0) return;
  noted_.push_back(use | situation.traits);
  add_combinations(use, situation.traits, kTraitsInAFeature, situation.site, features_);
}

int OwnershipProbe::site_of(const engine::Node& node) const {
  const auto later = std::ranges::lower_bound(uses_, node.number(), {}, &std::pair<std::int64_t, int>::first);
  return later == uses_.begin() ? 0 : std::prev(later)->second;
}

Traits OwnershipProbe::surroundings() const {
  const engine::AutogradState& state = context_.autograd();
  return when(!state.grad_enabled, Trait::NoGrad) | when(state.pass != nullptr, Trait::InPass) |
         (state.saved_tensor_hooks.empty() ? 0 : packing_traits(*state.saved_tensor_hooks.back()));
}

/// In the middle of a backward pass, it matters which node has called the loop's code.
void OwnershipProbe::note_running_node(Use use, Traits traits) {
  const engine::BackwardPass* pass = context_.autograd().pass;
  if (pass == nullptr || pass->running() == nullptr) return;
  add({use, traits | node_traits(*pass->running()) | when(pass->creates_graph(), Trait::CreateGraph),
       site_of(*pass->running())},
      true);
}

OwnershipProbe::Situation OwnershipProbe::note(Use use, const engine::Tensor& tensor,
                                               const loop::Forwarded* call) {
  if (use != Use::Operand) note_running_node(use, 0);
  Situation situation{use, tensor_traits(tensor) | surroundings(), interpreter_->site(),
                      context_.autograd().saved.made};
  uses_.emplace_back(context_.autograd().nodes.made, situation.site);
  if (call != nullptr)
    situation.traits |= when(call->outputs.size() > 1, Trait::SeveralOutputs) |
                        when(call->to_save.size() > 1, Trait::SeveralSaved);
  add(situation);
  return situation;
}

void OwnershipProbe::note_pass(const engine::Tensors& roots, bool retain_graph, bool create_graph) {
  const Traits options =
      create_graph ? when(true, Trait::CreateGraph) : when(retain_graph, Trait::RetainGraph);
  add({Use::Differentiate, options | surroundings(), interpreter_->site()});
  note_running_node(Use::Differentiate, when(retain_graph, Trait::RetainGraph));

  std::vector<const engine::Node*> nodes;
  const auto meet = [&](const engine::Edge& edge) {
    if (edge.node && nodes.size() < kMaxNodesNoted && std::ranges::count(nodes, edge.node.get()) == 0)
      nodes.push_back(edge.node.get());
  };
  for (const engine::Tensor& root : roots) meet(root->history);
  for (std::size_t i = 0; i < nodes.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
    const engine::Node& node = *nodes[i];
    add({Use::Reach,
         options | node_traits(node) | when(!reached_.insert(node.serial()).second, Trait::ReachedBefore),
         site_of(node)});
    for (const engine::Node::Input& input : node.inputs) meet(input.edge);
  }
}

void OwnershipProbe::note_outcome(Situation situation, bool has_raised) {
  const bool saved_several = context_.autograd().saved.made > situation.saved_before + 1;
  situation.traits |= when(saved_several, Trait::SeveralSaved) | when(has_raised, Trait::Raised);
  if (saved_several || has_raised) add(situation);
}

void OwnershipProbe::note_allocator(const AllocatorState& state, bool is_limited) {
  // Whether there are none, one or several segments of each pool, wholly free and in use.
  std::array<int, 4> counts{};
  for (const AllocatorState::Segment& segment : state.segments) {
    const bool is_free = segment.blocks.size() == 1 && segment.blocks[0].requested == 0;
    ++counts[(segment.small ? 2 : 0) + (is_free ? 1 : 0)];
  }
  std::uint64_t feature = mix(mix(1, static_cast<std::uint64_t>(state.occasion)), is_limited ? 1 : 0);
  for (const int count : counts) feature = mix(feature, std::min(count, 2));
  // An allocator's rules depend on the size of a request, so its order of magnitude is part of the feature.
  features_.push_back({mix(feature, std::bit_width(static_cast<std::uint64_t>(state.request)))});
}

}  // namespace leakloop
