#pragma once

#include "engine/tensor/tensor.h"

namespace leakloop::engine {

/// While it is `AutogradState::observer`, is shown the values that go through the graph. It must keep no
/// tensor.
class Observer {
 public:
  virtual ~Observer() = default;

  /// `node` is being recorded for an op, whose inputs still have their values.
  virtual void recording(const Node& node, Op op, std::span<const Tensor> inputs, const Attrs& attrs,
                         bool in_place) = 0;
  /// `node` has saved all that it will.
  virtual void recorded(const Node& /*node*/, std::span<const Tensor> /*inputs*/, const Tensor& /*result*/) {}
  virtual void overwritten(const Tensor& tensor) = 0;
  /// A tensor has been given other storage through `.data`.
  virtual void data_assigned() {}
  /// `node` has turned `grad` into `results`, one for each input, using what it `saved`.
  virtual void differentiated(const Node& node, const Tensor& grad, std::span<const Tensor> saved,
                              std::span<const Tensor> results) = 0;
  /// A pass that does not retain the graph is done with `node`.
  virtual void released(Node& /*node*/) {}
};

}  // namespace leakloop::engine
