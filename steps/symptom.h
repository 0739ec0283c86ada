#pragma once

// The rules by which the figures of a closed step are judged.

#include "properties/trace/report.h"
#include "steps/runner.h"

namespace leakloop::steps {

/// What is wrong with a step. Shrinking keeps this the same.
struct Symptom {
  enum class Kind : std::uint8_t {
    Tensors,  ///< Tensors survive, even a collection.
    Garbage,  ///< Tensors are left that only a collection frees.
    Heap,     ///< Other blocks survive, or one grows. This is kept apart, or it would hide leaks of tensors.
    Descriptors,   ///< Descriptors stay open.
    References,    ///< Nothing survives, but the reference count of an older object only rises.
    OtherGarbage,  ///< Objects other than tensors are left that only a collection frees.
    Crash,         ///< The process dies.
    Assertion,     ///< An internal assertion fails.
    Hang,
    Overrun,  ///< Something writes past the end of a block.
  };

  Kind kind = Kind::Tensors;
  std::string text;  ///< of a crash or an assertion

  bool is_leak() const { return kind < Kind::Crash; }
  bool is_garbage() const { return kind == Kind::Garbage || kind == Kind::OtherGarbage; }
  friend auto operator<=>(const Symptom&, const Symptom&) = default;
};

/// Note [Judging by survivors]
/// Screening flags a step if each of its few runs adds to what the earlier ones have left. That is only a
/// suspicion. A fresh process then makes 16 runs, of which the first quarter may fill caches. The step leaks
/// if blocks of the second and of the third quarter are still alive at the end, and more are alive after each
/// quarter than before it. A bounded cache, a buffered file and a deferred free fail the first condition,
/// because their old blocks die; and a leak on one call in many meets both. It also leaks if its bytes only
/// ever rise while its blocks do not, which is a buffer that grows.
///
/// This gives all that is wrong, the gravest first.
std::vector<Symptom> symptoms_of(const Outcome& outcome);
bool shows(const Outcome& outcome, const Symptom& symptom);

/// Whether a fresh process has shown a buffer that grows, rather than blocks that pile up.
bool has_growing_buffer(const Outcome& outcome);
/// Whether a fresh process holds more at the end than after the first quarter, if too irregularly to be a
/// leak.
bool is_still_rising(const Outcome& outcome);
/// Whether it has done so in both of the last two quarters, so that it may never stop.
bool rises_to_the_end(const Outcome& outcome);

/// The kind of a leak that a fresh process has shown.
LeakKind kind_of(const Symptom& leak, const Outcome& outcome);

}  // namespace leakloop::steps
