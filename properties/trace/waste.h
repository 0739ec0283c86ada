#pragma once

// Memory that a node holds although backward does not need it. docs/waste.md has the rules.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace leakloop {

/// A storage is much larger than what it shows if it is more than this many times as large.
constexpr std::int64_t kMuchLarger = 4;

struct Waste {
  /// python/leakloop/worker/waste/finding.py has the same order.
  enum class Kind : std::uint8_t {
    Unused,            ///< No wanted gradient uses the saved tensor.
    OnlyShape,         ///< They use its shape, but not its values.
    SecondDerivative,  ///< Only a derivative under create_graph uses its values. This is no failure.
    PinsBase,          ///< It is a view that keeps a much larger storage alive.
    Outlives,          ///< The node keeps it after backward.
    LargeResult,       ///< The result itself keeps a much larger storage alive.
  };
  struct Layer {
    std::string name;
    std::int64_t saved_bytes = 0, wasted_bytes = 0;
  };

  Kind kind = Kind::Unused;
  std::string node;
  std::string tensor;               ///< its name in that node
  std::string layout;               ///< "float32[8, 16]"
  std::vector<bool> requires_grad;  ///< for each input of the node
  std::int64_t bytes = 0;           ///< that the step holds less without it
  std::vector<std::string> beside;  ///< other saved tensors on its storage, which must go with it

  /// These describe the whole step: what only its graph keeps alive, how much of that is waste of any node,
  /// and how much less the step was measured to hold without all of it.
  std::int64_t saved_bytes = 0, wasted_bytes = 0, measured_bytes = 0;
  std::vector<Layer> layers;  ///< the modules that have waste, the largest first

  bool is_failure() const { return kind != Kind::SecondDerivative; }
  /// Such as "ConvolutionBackward0 saves input for nothing". It is the signature without its check.
  std::string cause() const;
  std::string signature() const;
};

constexpr std::string_view kWasteCheck = "waste";

std::string_view name_of(Waste::Kind kind);

/// The labelled rows in which every report gives the proof.
std::vector<std::pair<std::string, std::string>> rows_of(const Waste& waste);

}  // namespace leakloop
