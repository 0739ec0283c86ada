// Invariant 2: the target's figures equal the model's after every statement, and both raise at the same
// statement or neither does.

#include "properties/invariants/invariants.h"

namespace leakloop {
namespace {

Breach compare_errors(const Evidence& evidence, std::size_t common) {
  const Trace& model = evidence.model;
  const Trace& target = evidence.target;
  const auto fault = [&](const std::string& cause, const std::string& message) {
    return Violation{Invariant::Liveness, false, common == 0 ? 0 : common - 1, message, cause};
  };
  const auto differs = [&](const std::string& message) {
    return fault(stored_text(Cause::RaisesDifferently), message);
  };
  if (target.crash)
    return fault(stored_text(Cause::InternalError),
                 "the target broke an assumption of its own: " + *target.crash);

  const bool model_stopped = common == model.samples.size();
  const bool target_stopped = common == target.samples.size();
  if (!model_stopped && !target_stopped && !(model.error && common + 1 == model.samples.size()) &&
      !(target.error && common + 1 == target.samples.size())) {
    return differs(fmt::format("the target goes on at line {}, the model at line {}",
                               target.samples[common].stamp.line, model.samples[common].stamp.line));
  }
  const auto raises_here = [&](const Trace& trace) {
    return trace.error && trace.samples.size() <= common + 1;
  };
  if (target.error && raises_here(target) && !(raises_here(model) && evidence.ran_alike()) &&
      !(model_stopped && model.exhausted)) {
    return differs(fmt::format("the target raises at line {}, and the model does not: {}", target.error->line,
                               target.error->message));
  }
  if (model.error && raises_here(model) && !evidence.ran_alike() && !(target_stopped && target.exhausted)) {
    return differs(fmt::format("the model raises at line {}, and the target does not: {}", model.error->line,
                               model.error->message));
  }
  if (model.error && target.error && model.error->type != target.error->type) {
    return differs(fmt::format("the target raises {}, the model {}", target.error->type, model.error->type));
  }
  return std::nullopt;
}

}  // namespace

Breach check_liveness(const Evidence& evidence) {
  const std::size_t common = evidence.common_samples();
  // The statement at which only one of them raised is no fair comparison.
  const bool ends_in_error = (evidence.model.error && common == evidence.model.samples.size()) ||
                             (evidence.target.error && common == evidence.target.samples.size());
  const std::size_t comparable = ends_in_error && !evidence.ran_alike() && common > 0 ? common - 1 : common;
  for (std::size_t i = 0; i < comparable; ++i) {
    const Figures& expected = evidence.model.samples[i].live;
    const Figures& actual = evidence.target.samples[i].live;
    if (actual == expected) continue;
    return Violation{
        Invariant::Liveness, actual.exceeds(expected), i,
        fmt::format("the target holds {} than the model", describe_difference(actual, expected))};
  }
  return compare_errors(evidence, common);
}

}  // namespace leakloop
