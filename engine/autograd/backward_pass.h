#pragma once

#include <memory_resource>
#include <queue>
#include <unordered_map>

#include "engine/autograd/node.h"

namespace leakloop::engine {

/// One walk over the graph. Its state is its own and not in the nodes, because a hook may start another.
class BackwardPass {
 public:
  struct Seed {
    Edge edge;
    Tensor grad;
  };

  BackwardPass(Context& context, bool retain_graph);
  BackwardPass(const BackwardPass&) = delete;
  BackwardPass& operator=(const BackwardPass&) = delete;
  ~BackwardPass();

  /// Runs every node behind the seeds; or, given `wanted`, only those that lead there, and returns the
  /// gradients that arrive.
  Tensors run(std::vector<Seed> seeds, std::span<const Edge> wanted);

  /// The node that is being executed. It is null between nodes.
  Node* running() const { return running_; }
  bool creates_graph() const { return creates_graph_; }

  /// `cleanup` runs when this pass ends, however it ends.
  void on_exit(std::function<void()> cleanup) { cleanups_.push_back(std::move(cleanup)); }

 private:
  struct Task {
    Node* node = nullptr;  ///< the seeds keep the whole graph alive
    int waiting = 0;       ///< gradients yet to arrive
    bool runs = true;
    bool captured = false;
    Tensors grads;

    bool takes_gradient() const { return runs || captured; }
  };

  Task& task_of(const Node& node) { return tasks_.at(node.slot()); }
  void plan(Node& root, std::span<const Edge> wanted);
  void deliver(const Edge& edge, Tensor grad);
  void execute(Task& task, std::span<const Edge> wanted, Tensors& results);
  void propagate(Node& node, Tensors grads);

  Context& context_;
  bool retain_graph_;
  bool creates_graph_ = context_.autograd().grad_enabled;
  Node* running_ = nullptr;
  Scoped<BackwardPass*> current_;
  /// The tasks all go at the end of the pass, and those of a small graph fit on the stack.
  std::array<std::byte, 2048> task_memory_;
  std::pmr::monotonic_buffer_resource task_arena_{task_memory_.data(), task_memory_.size()};
  std::pmr::unordered_map<std::uint32_t, Task> tasks_{&task_arena_};
  std::priority_queue<std::pair<std::uint64_t, Task*>> ready_;
  std::vector<std::function<void()>> cleanups_;
};

}  // namespace leakloop::engine
