#include "properties/fixes/training.h"

#include <cmath>

#include "engine/devices/device.h"
#include "properties/loop/library/tensors.h"
#include "properties/targets/engine_machine.h"

namespace leakloop {
namespace {

/// About a tenth of a second's worth of elements that ops read and write.
constexpr std::int64_t kMaxElementsToCompute = 20'000'000;
/// A change may sum a gradient's terms in another order. This is relative to its largest element.
constexpr double kReorderingError = 1e-5;

using Gradients = Training::Gradients;

/// Runs a loop on the engine, and takes down the gradients of its first two steps.
class GradientLog {
 public:
  GradientLog(const loop::Program& program, const std::string& device, Rules rules)
      : context_(engine::open_device(device)),
        machine_(context_, heap_),
        interpreter_(program, heap_, machine_, {}, [this](const loop::Step& step, const loop::Usage& usage) {
          const std::int64_t operations = usage.operations - std::exchange(operations_, usage.operations);
          if (step.ran_backward) backward_operations_ += operations;
        }) {
    context_.autograd().owns_as_pytorch = rules == Rules::PyTorch;
    interpreter_.on_optimizer_step = std::bind_front(&GradientLog::note_step, this);
    interpreter_.on_backward = std::bind_front(&GradientLog::note_pass, this);
  }

  Training::Observed run(int last_iteration) && {
    try {
      interpreter_.set_up();
      while (heap_.now.iteration < last_iteration && observed_.steps[1].empty()) {
        const std::size_t steps = observed_.steps[0].size();
        const std::size_t passes = observed_.passes[0].size();
        interpreter_.iterate();
        if (observed_.steps[0].size() == steps && observed_.passes[0].size() == passes) continue;
        observed_.first_iteration = heap_.now.iteration;
        observed_.backward_operations = backward_operations_;
      }
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): what it learnt until then counts
    }
    observed_.last_iteration = heap_.now.iteration;
    return std::move(observed_);
  }

 private:
  void add(Gradients& gradients, const std::string& name, const engine::Tensor& gradient) const {
    if (gradient.defined())
      gradients[name] = context_.device().computes() ? gradient.values() : std::vector<double>();
  }

  void add_parameters(Gradients& gradients, const std::string& owner,
                      std::span<const loop::Value> parameters) const {
    for (std::size_t i = 0; i < parameters.size(); ++i)
      add(gradients, fmt::format("{} {}", owner, i), bridge::unwrap(parameters[i]).grad());
  }

  void note_step(const loop::Object& optimizer, std::span<const loop::Value> parameters) {
    const std::size_t earlier = steps_[&optimizer]++;
    if (earlier < 2) add_parameters(observed_.steps[earlier].emplace_back(), "", parameters);
  }

  void note_pass(std::span<const loop::Value> returned) {
    if (passes_iterations_.empty() || passes_iterations_.back() != heap_.now.iteration)
      passes_iterations_.push_back(heap_.now.iteration);
    if (passes_iterations_.size() > 2 || !observed_.steps[0].empty()) return;
    Gradients& gradients = observed_.passes[passes_iterations_.size() - 1].emplace_back();
    for (std::size_t i = 0; i < returned.size(); ++i)
      add(gradients, std::to_string(i), bridge::unwrap(returned[i]));
    for (const auto& [name, slot] : interpreter_.variables().fields) {
      if (slot.value.is(loop::Type::Layer))
        add_parameters(gradients, std::string(name), loop::parameters_of(interpreter_, slot.value));
      if (slot.value.is_tensor()) add_parameters(gradients, std::string(name), {&slot.value, 1});
    }
  }

  loop::Heap heap_;
  engine::Context context_;
  EngineMachine machine_;
  loop::Interpreter interpreter_;
  Training::Observed observed_;
  std::map<const loop::Object*, std::size_t> steps_;
  std::vector<int> passes_iterations_;
  std::int64_t operations_ = 0;
  std::int64_t backward_operations_ = 0;
};

bool are_close(const std::vector<double>& before, const std::vector<double>& after) {
  double largest = 0;
  for (const double value : before)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return std::ranges::equal(before, after, [&](double a, double b) {
    return a == b || std::abs(a - b) <= kReorderingError * largest || (std::isnan(a) && std::isnan(b));
  });
}

/// The changed loop may get further than one that raises.
bool keeps(const std::vector<Gradients>& before, const std::vector<Gradients>& after) {
  const auto has_all = [](const Gradients& wanted, const Gradients& given) {
    return std::ranges::all_of(wanted, [&](const auto& entry) {
      return given.contains(entry.first) && are_close(entry.second, given.at(entry.first));
    });
  };
  return std::ranges::mismatch(before, after, has_all).in1 == before.end();
}

}  // namespace

Training::Training(const loop::Program& program, const Report& report)
    : rules_(report.prediction.rules),
      on_meta_(GradientLog(program, "meta", rules_).run(report.trace.stopped_in)) {
  const Trace& model = report.prediction.trace;
  const bool has_ended = on_meta_.first_iteration < std::ssize(model.iterations);
  const loop::Usage& cost = has_ended ? model.iterations[on_meta_.first_iteration] : model.last;
  compares_values_ = has_gradients() && cost.elements <= kMaxElementsToCompute;
  if (compares_values_) on_cpu_ = GradientLog(program, "cpu", rules_).run(on_meta_.first_iteration);
}

bool Training::is_kept_by(const loop::Program& changed) const {
  if (!has_gradients()) return true;
  const Observed after = GradientLog(changed, "meta", rules_).run(on_meta_.last_iteration);
  if (!keeps(on_meta_.first(), after.first()) || !keeps(on_meta_.second(), after.second())) return false;
  if (!compares_values_) return after.backward_operations >= on_meta_.backward_operations;
  return keeps(on_cpu_.first(), GradientLog(changed, "cpu", rules_).run(on_meta_.first_iteration).first());
}

}  // namespace leakloop
