#include "engine/autograd/backward.h"

#include "engine/autograd/backward_pass.h"
#include "engine/autograd/history.h"

namespace leakloop::engine {
namespace {

Tensor seed_for(const Tensor& root, const Tensor& given) {
  if (given.defined()) {
    if (given.sizes() != root.sizes()) {
      fail("backward: a gradient of shape {} does not match an output of shape {}", to_string(given.sizes()),
           to_string(root.sizes()));
    }
    return given;
  }
  if (!root.requires_grad()) return {};
  if (root.layout().numel() != 1) {
    fail("backward: an output of shape {} needs an explicit gradient", to_string(root.sizes()));
  }
  return ones(root.context(), root.sizes());
}

LEAKLOOP_NO_HINTS void link_to_outer_node(const BackwardPass* outer, const BackwardPass::Seed& seed,
                                          bool create_graph) {
  Node* node = outer != nullptr && outer->creates_graph() && create_graph ? outer->running() : nullptr;
  if (node == nullptr || node->name() != "Function" || node->saved.empty() || !node->saved[0]) return;
  if (node->saved[0]->is_output() && node->saved[0]->packed() != nullptr) node->keep(seed.edge.node);
}

LEAKLOOP_NO_HINTS void own_output_that_is_its_gradient(const BackwardPass::Seed& seed, bool create_graph) {
  if (create_graph && seed.grad->history.node.get() == seed.edge.node.get())
    seed.edge.node->keep(seed.grad.impl());
}

Tensors run(std::span<const Tensor> roots, std::span<const Tensor> grads, std::span<const Tensor> inputs,
            BackwardOptions options) {
  if (roots.empty()) return Tensors(inputs.size());
  if (!grads.empty() && grads.size() != roots.size()) {
    fail("backward: got {} outputs and {} gradients", roots.size(), grads.size());
  }
  Context& context = roots[0].context();
  if (context.planted(Defect::ImplicitCreateGraph) && std::ranges::any_of(grads, &Tensor::defined)) {
    options.create_graph = true;
  }

  std::vector<BackwardPass::Seed> seeds;
  for (std::size_t i = 0; i < roots.size(); ++i) {
    Tensor seed = seed_for(roots[i], grads.empty() ? Tensor() : grads[i]);
    Edge edge = gradient_edge(roots[i]);
    if (!edge.node) fail("backward: output {} does not require grad and has no grad_fn", i);
    seeds.push_back({std::move(edge), std::move(seed)});
    if (context.planted(Defect::OutputAsGradient))
      own_output_that_is_its_gradient(seeds.back(), options.create_graph);
  }
  std::vector<Edge> wanted;
  for (const Tensor& input : inputs) {
    if (!input.requires_grad()) fail("grad: one of the inputs does not require grad");
    wanted.push_back(gradient_edge(input));
  }
  if (context.planted(Defect::InnerGradLink))
    link_to_outer_node(context.autograd().pass, seeds[0], options.create_graph);
  const GradMode mode(context, options.create_graph);
  return BackwardPass(context, options.retain_graph.value_or(options.create_graph))
      .run(std::move(seeds), wanted);
}

}  // namespace

void backward(std::span<const Tensor> roots, std::span<const Tensor> grads, BackwardOptions options) {
  run(roots, grads, {}, options);
}

void backward(const Tensor& root, BackwardOptions options) { run({&root, 1}, {}, {}, options); }

Tensors grad(std::span<const Tensor> roots, std::span<const Tensor> grads, std::span<const Tensor> inputs,
             BackwardOptions options) {
  if (inputs.empty()) fail(ErrorKind::Value, "grad: there are no inputs");
  return run(roots, grads, inputs, options);
}

}  // namespace leakloop::engine
