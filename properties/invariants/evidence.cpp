#include "properties/invariants/invariants.h"

namespace leakloop {

std::size_t Evidence::common_samples() const {
  const auto same_place = [](const Sample& a, const Sample& b) {
    return a.stamp.step == b.stamp.step && a.stamp.line == b.stamp.line;
  };
  return std::ranges::mismatch(model.samples, target.samples, same_place).in1 - model.samples.begin();
}

bool Evidence::ran_alike() const {
  return !model.exhausted && !target.exhausted && model.error.has_value() == target.error.has_value() &&
         model.samples.size() == target.samples.size() && common_samples() == model.samples.size();
}

std::string describe_difference(const Figures& actual, const Figures& expected) {
  const Figures difference = actual - expected;
  const std::array<std::pair<std::int64_t, std::string_view>, 5> parts{{{difference.bytes, "byte"},
                                                                        {difference.blocks, "block"},
                                                                        {difference.nodes, "node"},
                                                                        {difference.saved, "saved tensor"},
                                                                        {difference.hooks, "hook"}}};
  std::string text;
  for (const auto& [amount, noun] : parts) {
    if (amount == 0) continue;
    text += fmt::format("{}{} {} {}{}", text.empty() ? "" : ", ", std::abs(amount),
                        amount > 0 ? "more" : "fewer", noun, std::abs(amount) == 1 ? "" : "s");
  }
  return text;
}

}  // namespace leakloop
