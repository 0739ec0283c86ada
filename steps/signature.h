#pragma once

// The signatures of what closed steps find. docs/corpus.md has their forms.

#include "properties/corpus/finding.h"
#include "steps/diagnosis.h"

namespace leakloop::steps {

/// The forms that tell something of a step. Its first tensor and the like are left out.
FormSet signature_forms(const TargetFile& target, const Step& step);

/// For a fault, or a leak without evidence: "steady-state: unbounded leak in checkpoint + exp".
std::string signature_by_forms(const TargetFile& target, const Symptom& symptom, LeakKind kind,
                               const FormSet& forms);

/// Whose code a signature names: the innermost function, or the innermost that is not the framework's.
enum class Naming : std::uint8_t { AsOfFramework, AsOwn };

/// The causes of a diagnosis. `forms` are those of its step, and name a leak whose evidence names no
/// function.
std::vector<Sighting::Cause> causes_of(const TargetFile& target, const Diagnosis& diagnosis,
                                       const FormSet& forms, Naming naming);

/// Earlier releases signed a leak by its step's forms, or by a cure. This gives those of the muted signatures
/// that they would have given this step.
std::vector<std::string> former_signatures(Runner& runner, const Step& step, const Diagnosis& diagnosis,
                                           const Mutes& mutes);
/// Whether an earlier release could have given this signature to a leak of this kind.
bool is_former_signature(std::string_view signature, const Diagnosis& diagnosis);

}  // namespace leakloop::steps
