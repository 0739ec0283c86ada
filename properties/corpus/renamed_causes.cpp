#include "properties/corpus/renamed_causes.h"

#include <algorithm>
#include <array>

#include "properties/plumbing/text.h"

namespace leakloop {

bool is_same_cause(std::string_view stored, std::string_view current) {
  // An earlier release stored these causes under labels that its planted defects supplied.
  using Renaming = std::pair<std::string_view, std::string_view>;
  constexpr auto kRenamings = std::to_array<Renaming>({
      {"context -> pending gradient", "context -> stray tensor"},
      {"context -> registry", "context -> stray node"},
      {"hooks -> removed hook", "hooks -> stray hook"},
      {"node -> retainer", "node -> stray tensor"},
      {"saved -> input object", "saved input -> stray tensor"},
      {"saved -> result object", "saved output -> stray tensor"},
      {"tensor -> accumulator", "tensor -> stray node"},
      {"tensor -> accumulator", "view -> stray node"},
      {"tensor -> ancestor", "tensor -> itself"},
      {"tensor -> sibling", "view -> stray tensor"},
      {"tensor -> source", "tensor -> stray tensor"},
  });
  const Renaming pair{trimmed(stored), trimmed(current)};
  return pair.first == pair.second || std::ranges::count(kRenamings, pair) > 0;
}

}  // namespace leakloop
