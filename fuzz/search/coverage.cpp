#include "fuzz/search/coverage.h"

#include <utility>

namespace leakloop::fuzz {

Coverage::Gain Coverage::measure(std::span<const OwnershipFeature> features) {
  Gain gain;
  for (const OwnershipFeature& feature : features) {
    const std::size_t index = feature.hash % ownership_.values.size();
    if (std::exchange(ownership_.values[index], 1) == 0 && ownership_.claimed[index] == 0) {
      gain.ownership.push_back(index);
      gain.sites.push_back(feature.site);
    }
  }
  for (std::size_t index = 0; index < edges_.values.size(); ++index) {
    // One comparison, because a branch on each counter would be hard to predict. A claimed counter is all
    // ones.
    if (edges_.values[index] > edges_.claimed[index]) gain.edges.push_back(index);
  }
  return gain;
}

void Coverage::claim(const Gain& gain) {
  edges_.claim(gain.edges);
  ownership_.claim(gain.ownership);
}

void Coverage::Counters::claim(const std::vector<std::size_t>& indices) {
  for (const std::size_t index : indices) {
    values[index] = 1;
    claimed[index] = UINT8_MAX;
  }
}

}  // namespace leakloop::fuzz
