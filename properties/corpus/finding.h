#pragma once

// One cause that a campaign has met, in a loop or in a closed step.

#include <filesystem>

#include "properties/corpus/entry.h"
#include "properties/corpus/mutes.h"

namespace leakloop {

struct Finding {
  enum class Status : std::uint8_t {
    Confirmed,
    Unconfirmed,  ///< It was seen, and could be neither confirmed nor acquitted.
    Muted,
    OfBase,    ///< It belongs to the target that this one extends.
    Filling,   ///< It is a cache with a bound, which was not full by the end of the measuring.
    Remark,    ///< It is worth knowing and is no bug, as a tensor that only a second derivative needs.
    Unproved,  ///< It is suspected waste, whose proof has not come to an end.
  };

  Status status = Status::Confirmed;
  std::string signature;
  std::vector<std::string> further_signatures;  ///< those of the repro's other causes
  Verdict verdict = Verdict::Leak;
  LeakKind kind = LeakKind::Unbounded;
  std::optional<LeakEvidence> evidence;
  std::optional<Waste> waste;
  std::vector<std::string> trigger;  ///< each way in which the repro's operands differ from their examples
  std::string reason;                ///< for any status but the first
  std::string former_signature;      ///< the signature of an earlier release by which it is muted, if it is

  int statements = 0;
  std::string repro;  ///< with its header

  double found_after_seconds = 0;
  std::int64_t found_after_loops = 0;
  double shrink_seconds = 0;
  std::string file;  ///< where it is saved

  /// A note settles nothing, so its cause may yet become a finding.
  bool is_note() const { return status == Status::Remark || status == Status::Unproved; }
  /// Makes the repro of a script and a header. The signature and the evidence go into that header.
  void set_repro(Header header, const std::string& script);
};

/// For a finding that a former signature has muted: this says what to write in its place.
std::string broad_mute_warning(const Finding& finding);

/// What a repro shows: one cause, or several that always come together.
struct Sighting {
  struct Cause {
    std::string signature;
    std::optional<LeakEvidence> evidence;
  };

  std::vector<Cause> causes;
  /// What earlier releases called it, who could not tell its causes apart.
  std::vector<std::string> former_signatures;
};

/// The report's causes, of which only the first has its evidence.
Sighting sighting_of(const Report& report);

/// A muted finding for each cause that is muted. The other causes make one finding, which comes last.
/// `common` has what they share.
std::vector<Finding> findings_of(const Sighting& sighting, const Finding& common, const Mutes& mutes);

}  // namespace leakloop
