#include "properties/trace/waste.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "properties/plumbing/text.h"
#include "properties/trace/cause.h"

namespace leakloop {
namespace {

constexpr std::size_t kMaxLayersShown = 12;

std::string text_of(Waste::Kind kind, const std::string& field) {
  return text_of_cause(fmt::format("waste_{}", name_of(kind)), field);
}

std::string wanted_inputs(const std::vector<bool>& requires_grad) {
  std::vector<std::size_t> wanted;
  for (std::size_t input = 0; input < requires_grad.size(); ++input) {
    if (requires_grad[input]) wanted.push_back(input);
  }
  if (wanted.size() == requires_grad.size()) return "every input of the node requires grad";
  return fmt::format("of the node's {} inputs, counted from 0, only these require grad: {}",
                     requires_grad.size(), fmt::join(wanted, ", "));
}

std::string share(std::int64_t part, std::int64_t whole) {
  return fmt::format("{:.1f}%", 100.0 * static_cast<double>(part) / static_cast<double>(whole));
}

std::string size(std::int64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

}  // namespace

std::string_view name_of(Waste::Kind kind) {
  return std::array{"unused", "only_shape", "second_derivative", "pins_base", "outlives", "large_result"}
      [static_cast<std::size_t>(kind)];
}

std::string Waste::cause() const {
  std::string text =
      fmt::format(fmt::runtime(text_of(kind, "stored")), fmt::arg("node", node), fmt::arg("tensor", tensor));
  std::ranges::replace_if(text, [](unsigned char c) { return c == '#' || c < ' '; }, '_');
  return text;
}

std::string Waste::signature() const { return fmt::format("{}: {}", kWasteCheck, cause()); }

std::vector<std::pair<std::string, std::string>> rows_of(const Waste& waste) {
  std::vector<std::pair<std::string, std::string>> rows{
      {"tensor", fmt::format("{}, {}: {}", waste.tensor, waste.layout, text_of(waste.kind, "wording"))},
      {"inputs", wanted_inputs(waste.requires_grad)},
      {"proof", fmt::format(fmt::runtime(text_of(waste.kind, "proof")), size(waste.bytes))}};
  if (!waste.beside.empty())
    rows.emplace_back("shared", fmt::format("these must go with it: {}", fmt::join(waste.beside, "; ")));
  rows.emplace_back("fix", text_of(waste.kind, "advice"));
  if (waste.layers.empty()) return rows;

  rows.emplace_back("share",
                    fmt::format("{} of the step's {} of saved tensors is waste: {} by their sizes, "
                                "and {} measured without them",
                                share(waste.wasted_bytes, waste.saved_bytes), size(waste.saved_bytes),
                                size(waste.wasted_bytes), size(waste.measured_bytes)));
  const std::size_t shown = std::min(waste.layers.size(), kMaxLayersShown);
  for (const Waste::Layer& layer : std::span(waste.layers).first(shown)) {
    rows.emplace_back("layer", fmt::format("{:>6} {:>10}  {}", share(layer.wasted_bytes, waste.saved_bytes),
                                           size(layer.wasted_bytes), layer.name));
  }
  if (shown < waste.layers.size())
    rows.emplace_back("layer", fmt::format("and {} more", waste.layers.size() - shown));
  return rows;
}

}  // namespace leakloop
