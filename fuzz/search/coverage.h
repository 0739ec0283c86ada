#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "properties/trace/plan.h"

namespace leakloop::fuzz {

/// The counters that libFuzzer reads after each input: the compiler's for edges, and extra ones that
/// ownership features are hashed into. libFuzzer does not say what it finds new, so this remembers which
/// counters it has been shown.
class Coverage {
 public:
  /// The indices of the counters that an input has set, and that no loop of the corpus sets.
  struct Gain {
    std::vector<std::size_t> edges;
    std::vector<std::size_t> ownership;
    std::vector<int> sites;  ///< of those ownership features

    std::size_t size() const { return edges.size() + ownership.size(); }
  };

  Coverage(std::span<std::uint8_t> edges, std::span<std::uint8_t> ownership)
      : edges_(edges), ownership_(ownership) {}

  /// Sets the counters of these features, and says what the input that has just run would add to the corpus.
  Gain measure(std::span<const OwnershipFeature> features);
  /// Shows libFuzzer that gain, so that it keeps the input that is running.
  void claim(const Gain& gain);

 private:
  struct Counters {
    explicit Counters(std::span<std::uint8_t> counters) : values(counters), claimed(counters.size()) {}
    void claim(const std::vector<std::size_t>& indices);

    std::span<std::uint8_t> values;
    std::vector<std::uint8_t> claimed;
  };

  Counters edges_;
  Counters ownership_;
};

}  // namespace leakloop::fuzz
