#pragma once

// The result of checking one loop, as plain data.

#include "properties/trace/cause.h"
#include "properties/trace/evidence.h"
#include "properties/trace/prediction.h"
#include "properties/trace/verdict.h"

namespace leakloop {

/// Memory that each period adds.
struct Kept {
  std::string what;  ///< "saved output float32[8, 16] of Tanh"
  std::int64_t bytes = 0;
  int line = 0;                  ///< the line that made it
  std::int64_t shown_bytes = 0;  ///< if less than `bytes`, a view pins a larger base
};

constexpr std::string_view kSavedTensorReport = "pytorch#105147";

/// Why a loop grows, by its own fault or by PyTorch's rule for saved tensors.
struct GrowthExplanation {
  std::string cause;                  ///< the wording of `id`, for people to read
  std::optional<std::string> holder;  ///< empty for a cycle
  int line = 0;                       ///< the line that keeps the memory
  int made_line = 0;
  std::vector<std::string> chain;
  std::vector<Kept> kept;  ///< largest first
  Cause id = Cause::Unknown;
  /// The line that gave a saved tensor more to own, if the memory is held through that; and else zero.
  int changing_line = 0;
  bool is_pytorchs = false;  ///< whether it grows only because PyTorch saves tensor objects
};

enum class LeakKind : std::uint8_t {
  Unbounded,    ///< Nothing frees it.
  Collectable,  ///< Only Python's collector frees it.
  Regional,     ///< It is held until a region around the loop ends.
};

constexpr std::string_view name_of(LeakKind kind) {
  return std::array{"unbounded", "collectable", "regional"}[static_cast<std::size_t>(kind)];
}

struct Report {
  Verdict verdict = Verdict::Undecided;
  Verdict expected = Verdict::Undecided;  ///< what a correct target gets
  std::string signature;                  ///< of a leak, a fault or growth
  std::string message;

  std::optional<std::string> holder;
  std::optional<int> line;
  std::optional<int> iteration;  ///< in which a leak or a fault first shows
  std::vector<std::string> chain;
  std::optional<GrowthExplanation> growth;
  std::optional<Raised> error;
  bool collectable = false;  ///< whether Python's collector frees what grows; only PyTorch can tell

  // Measured on the target.
  int period = 1;
  double bytes_per_iteration = 0;
  double nodes_per_iteration = 0;
  double hooks_per_iteration = 0;
  std::int64_t live_bytes = 0;  ///< the most at the end of an iteration, within the last period

  model::Prediction prediction;
  Trace trace;

  /// Those of the loop's other bugs, where a target can tell several apart.
  std::vector<std::string> further_signatures;
  // These are measured only for a closed step.
  bool regional = false;
  double heap_bytes_per_iteration = 0;
  double heap_blocks_per_iteration = 0;

  std::optional<LeakEvidence> evidence;  ///< of a leak in a framework's process
  /// What earlier releases called that leak. Mute lists may have these.
  std::vector<std::string> former_signatures;
  std::optional<Waste> waste;        ///< of its first signature
  bool has_no_waste = false;         ///< whether a script was found steady in that sense alone
  std::vector<std::string> remarks;  ///< what is worth knowing, and no failure

  LeakKind leak_kind() const {
    return collectable ? LeakKind::Collectable : (regional ? LeakKind::Regional : LeakKind::Unbounded);
  }
  std::vector<std::string> signatures() const {
    std::vector<std::string> all = further_signatures;
    if (!signature.empty()) all.insert(all.begin(), signature);
    return all;
  }
  bool shows(std::string_view wanted) const {
    return signature == wanted || std::ranges::count(further_signatures, wanted) > 0;
  }
};

/// The evidence of a report that has a leak or growth, also where the engine's heap or the model has given
/// it.
inline std::optional<LeakEvidence> evidence_of(const Report& report) {
  if (report.evidence || (report.verdict != Verdict::Leak && report.verdict != Verdict::Grows))
    return report.evidence;
  const bool is_cycle = !report.chain.empty() && report.chain.back().starts_with("back to ");
  if (report.chain.empty() && !report.holder) return std::nullopt;
  LeakEvidence evidence{
      is_cycle ? Ownership::Cycle : Ownership::Held, report.chain, {}, report.holder.value_or("")};
  if (report.line) evidence.stack = {{"<module>", std::string(kScriptFile), *report.line}};
  return evidence;
}

}  // namespace leakloop
