#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace leakloop {

enum class Verdict : std::uint8_t { Steady, Grows, Leak, Fault, Error, Undecided, Waste };

constexpr auto kVerdictNames =
    std::to_array<std::string_view>({"steady", "grows", "leak", "fault", "error", "undecided", "waste"});

constexpr std::string_view name_of(Verdict verdict) {
  return kVerdictNames[static_cast<std::size_t>(verdict)];
}

inline std::optional<Verdict> verdict_named(std::string_view name) {
  const auto* found = std::ranges::find(kVerdictNames, name);
  if (found == kVerdictNames.end()) return std::nullopt;
  return static_cast<Verdict>(found - kVerdictNames.begin());
}

/// Whether the target is to blame.
constexpr bool is_bug(Verdict verdict) {
  return verdict == Verdict::Leak || verdict == Verdict::Fault || verdict == Verdict::Waste;
}

/// Whether a finding with this verdict has a LeakKind.
constexpr bool has_leak_kind(Verdict verdict) {
  return verdict != Verdict::Fault && verdict != Verdict::Waste;
}

constexpr int kExitUsage = 2;

constexpr int exit_code(Verdict verdict) {
  return std::array{0, 1, 1, 1, 3, 4, 1}[static_cast<std::size_t>(verdict)];
}

/// For several files: the first of 2, 1, 3, 4 and 0 that occurs.
inline int combined_exit_code(std::span<const int> codes) {
  for (const int code : {kExitUsage, 1, 3, 4}) {
    if (std::ranges::count(codes, code) > 0) return code;
  }
  return 0;
}

}  // namespace leakloop
