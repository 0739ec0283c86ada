#pragma once

// The rule by which a closed step is judged, and the signatures of what it finds.

#include "properties/trace/report.h"
#include "steps/runner.h"

namespace leakloop::steps {

/// What is wrong with a step. Shrinking keeps this the same.
struct Symptom {
  enum class Kind : std::uint8_t {
    Tensors,  ///< Every run leaves tensors, even after a collection.
    Garbage,  ///< Every run leaves tensors that only a collection frees.
    Heap,     ///< Every run leaves something else. This is kept apart, or it would hide the leaks of tensors.
    Crash,    ///< The process dies.
    Assertion,  ///< An internal assertion fails.
    Hang,
  };

  Kind kind = Kind::Tensors;
  std::string text;  ///< of a crash or an assertion

  bool is_leak() const { return kind <= Kind::Heap; }
  friend auto operator<=>(const Symptom&, const Symptom&) = default;
};

/// All that is wrong, the gravest first. One run that leaves nothing behind acquits a step of leaking: there
/// is no threshold and no window.
std::vector<Symptom> symptoms_of(const Outcome& outcome);
bool shows(const Outcome& outcome, const Symptom& symptom);

/// The kind of a leak that the run of a script has shown.
LeakKind kind_of(const Symptom& leak, const Outcome& outcome);

/// "steady-state: unbounded leak in checkpoint + exp", or "crash: ..." for a symptom that is no leak.
std::string signature_of(const TargetFile& target, const Symptom& symptom, LeakKind kind,
                         const FormSet& forms);
/// "steady-state: unbounded leak cured by snapshots"
std::string signature_of(const Symptom& leak, LeakKind kind, const Form& cure);
/// What every signature of such a leak begins with, as in "steady-state: regional heap leak ".
std::string signature_prefix(const Symptom& leak, LeakKind kind);

/// The forms that a signature has: those that tell something. A step's first tensor and the like are left
/// out.
FormSet telling_forms(const TargetFile& target, const Step& step);

struct SignedLeak {
  Symptom symptom;
  FormSet forms;
};
/// The reverse of `signature_of`, if the signature names a leak by forms that this target has.
std::optional<SignedLeak> read_signature(const TargetFile& target, std::string_view signature);

}  // namespace leakloop::steps
