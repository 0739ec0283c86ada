#include "engine/autograd/backward_pass.h"

#include "engine/autograd/accumulator.h"
#include "engine/autograd/history.h"
#include "engine/autograd/observer.h"
#include "engine/ops/ops.h"

namespace leakloop::engine {
namespace {

void store_retained(const Node::Output& output, const Tensor& grad) {
  const Tensor tensor(output.retainer.lock());
  if (!tensor.defined() || !grad.defined()) return;
  const Tensor fresh = fresh_gradient(grad);
  tensor->grad = (tensor->grad ? tensor.grad() + fresh : fresh).impl();
}

LEAKLOOP_NO_HINTS Tensor run_and_strand(HookList& hooks, const Node& node, const Tensor& arriving) {
  const std::vector<Ref<Hook>> before = hooks.entries;
  Tensor grad = hooks.run(arriving);
  if (node.inputs.empty() || !grad.defined() || !grad.requires_grad()) return grad;
  for (std::size_t i = 0; i + 1 < before.size(); ++i) {
    if (std::ranges::count(hooks.entries, before[i].get(), &Ref<Hook>::get) == 0) hooks.keep(grad.impl());
  }
  return grad;
}

LEAKLOOP_NO_HINTS void keep_gradient_graph(HookList& hooks, const Node& node, const Tensor& grad) {
  if (node.name() == "Function" && !hooks.entries.empty() && grad.defined() && grad->history.node)
    hooks.keep(grad.impl());
}

template <class Tasks>
LEAKLOOP_NO_HINTS void keep_pending_gradients(Context& context, const Tasks& tasks) {
  for (const auto& [slot, task] : tasks) {
    for (const Tensor& grad : task.grads) {
      if (grad.defined()) context.root().keep(grad.impl());
    }
  }
}

}  // namespace

BackwardPass::BackwardPass(Context& context, bool retain_graph)
    : context_(context), retain_graph_(retain_graph), current_(context.autograd().pass, this) {}

BackwardPass::~BackwardPass() {
  for (const auto& cleanup : cleanups_) cleanup();
  if (context_.planted(Defect::BackwardErrorQueue)) keep_pending_gradients(context_, tasks_);
}

Tensors BackwardPass::run(std::vector<Seed> seeds, std::span<const Edge> wanted) {
  for (const Seed& seed : seeds) {
    plan(*seed.edge.node, wanted);
    ++task_of(*seed.edge.node).waiting;
  }
  for (Seed& seed : seeds) {
    const Dims& sizes = seed.edge.node->outputs[seed.edge.output].sizes;
    deliver(seed.edge, sum_to(cast(std::exchange(seed.grad, {}), DType::Float32), sizes));
  }
  Tensors results(wanted.size());
  while (!ready_.empty()) {
    Task& task = *ready_.top().second;
    ready_.pop();
    running_ = task.node;
    execute(task, wanted, results);
    running_ = nullptr;
    // The figures between statements would never show this, but the peak would rise with the depth of the
    // graph.
    if (!task.grads.empty()) throw std::logic_error("a backward pass keeps a gradient that it has passed on");
  }
  return results;
}

/// Counts the gradients that each node waits for, and finds the nodes that lead to a wanted edge.
void BackwardPass::plan(Node& root, std::span<const Edge> wanted) {
  std::vector<std::pair<Task*, std::size_t>> path;  // each with its next input to look at
  const auto enter = [&](Node& node) -> Task& {
    const auto [entry, is_new] = tasks_.try_emplace(node.slot());
    Task& task = entry->second;
    if (is_new) {
      task.node = &node;
      task.captured = std::ranges::any_of(wanted, [&](const Edge& edge) { return edge.node.get() == &node; });
      path.emplace_back(&task, 0);
    }
    return task;
  };
  enter(root);
  while (!path.empty()) {
    Task& task = *path.back().first;
    const std::size_t next = path.back().second++;
    const std::vector<Node::Input>& inputs = task.node->inputs;
    if (next < inputs.size()) {
      if (inputs[next].edge.node) ++enter(*inputs[next].edge.node).waiting;
      continue;
    }
    task.runs = wanted.empty() || std::ranges::any_of(inputs, [&](const Node::Input& input) {
                  return input.edge.node && task_of(*input.edge.node).takes_gradient();
                });
    path.pop_back();
  }
}

void BackwardPass::deliver(const Edge& edge, Tensor grad) {
  Task& task = task_of(*edge.node);
  if (!task.takes_gradient()) return;
  task.grads.resize(edge.node->outputs.size());
  if (grad.defined()) {
    Tensor& total = task.grads[edge.output];
    total = total.defined() ? total + grad : std::move(grad);
  }
  if (--task.waiting == 0) ready_.emplace(edge.node->priority(), &task);
}

void BackwardPass::execute(Task& task, std::span<const Edge> wanted, Tensors& results) {
  ++context_.autograd().operations;
  Node& node = *task.node;
  Tensors& grads = task.grads;
  for (std::size_t i = 0; i < grads.size(); ++i) {
    if (const Ref<HookList> hooks = node.hooks(i)) {
      grads[i] = context_.planted(Defect::HookRemovesItself) ? run_and_strand(*hooks, node, grads[i])
                                                             : hooks->run(grads[i]);
      if (context_.planted(Defect::FunctionHookGraph)) keep_gradient_graph(*hooks, node, grads[i]);
    }
    store_retained(node.outputs[i], grads[i]);
  }
  for (std::size_t i = 0; task.captured && i < wanted.size(); ++i) {
    if (wanted[i].node.get() != &node || !grads[wanted[i].output].defined()) continue;
    results[i] = fresh_gradient(grads[wanted[i].output]);
  }
  Tensors arrived = std::exchange(grads, {});
  if (task.runs) propagate(node, std::move(arrived));
}

void BackwardPass::propagate(Node& node, Tensors grads) {
  std::vector<bool> needed(node.inputs.size());
  for (std::size_t i = 0; i < needed.size(); ++i) {
    const Ref<Node>& next = node.inputs[i].edge.node;
    needed[i] = next && task_of(*next).takes_gradient();
  }
  Tensors results = node.backward(std::move(grads), needed);
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i] || !results[i].defined()) continue;
    // The shape that the producer expects differs from the input's only after `.data` was assigned.
    const auto& [edge, sizes] = node.inputs[i];
    results[i] = sum_to(sum_to(std::move(results[i]), sizes), edge.node->outputs[edge.output].sizes);
  }

  if (context_.planted(Defect::RegistryKeepsNodes)) context_.root().forget(node);
  if (context_.planted(Defect::SavedFreedEarly) && !node.saved.empty() && node.saved.back()) node.release();
  if (!retain_graph_) {
    node.release();
    if (Observer* observer = context_.autograd().observer) observer->released(node);
  }
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (needed[i]) deliver(node.inputs[i].edge, std::move(results[i]));
  }
}

}  // namespace leakloop::engine
