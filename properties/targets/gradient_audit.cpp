#include "properties/targets/gradient_audit.h"

#include <cmath>
#include <cstring>

#include "engine/autograd/backward_pass.h"
#include "engine/ops/ops.h"
#include "properties/loop/heap.h"

namespace leakloop {
namespace {

constexpr std::int64_t kMaxBytesCopied = 256 << 20;
constexpr double kStep = 0x1p-7;
/// A few units in the last place of a float32.
constexpr double kRounding = 0x1p-21;

/// Moves each element by a share of itself, so that none crosses zero, where many ops have a kink or a pole.
void nudge(std::vector<std::byte>& memory, int direction) {
  for (std::size_t at = 0; at < memory.size(); at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &memory[at], sizeof value);
    const double share = static_cast<double>(mix(mix(1, at), 2) % 1024) / 512 - 1;
    value += static_cast<float>(direction * kStep * share * std::min(std::abs(value), 1.0F));
    std::memcpy(&memory[at], &value, sizeof value);
  }
}

double largest(const std::vector<double>& values) {
  double most = 0;
  for (const double value : values) most = std::max(most, std::abs(value));
  return most;
}

}  // namespace

GradientAudit::GradientAudit(engine::Context& context, Trace& trace) : context_(context), trace_(trace) {
  context.autograd().observer = this;
}

void GradientAudit::recording(const engine::Node& node, Op op, std::span<const engine::Tensor> inputs,
                              const Attrs& attrs, bool in_place) {
  // Hooks and checkpoints give back whatever the loop likes.
  if (!context_.autograd().saved_tensor_hooks.empty()) return;
  Application application{op, attrs, in_place, writes_};
  for (const engine::Tensor& input : inputs) {
    const std::int64_t bytes = input.layout().extent() * size_of(input.dtype());
    if (bytes > kMaxBytesCopied - bytes_copied_) return;
    bytes_copied_ += bytes;
    Copy copy{input.layout(), std::vector<std::byte>(bytes)};
    copy.layout.offset = 0;
    if (bytes > 0) context_.device().read(copy.memory.data(), input.address(), bytes);
    application.inputs.push_back(std::move(copy));
  }
  applications_.emplace(node.serial(), std::move(application));
}

void GradientAudit::differentiated(const engine::Node& node, const engine::Tensor& grad,
                                   std::span<const engine::Tensor> saved,
                                   std::span<const engine::Tensor> results) {
  const auto found = applications_.find(node.serial());
  if (found == applications_.end() || !is_intact(found->second, saved)) return;
  if (has_meddled_ && runs_pack_hooks()) return;
  for (std::size_t i = 0; i < results.size(); ++i) {
    // Where the shapes differ, the pass is about to raise.
    if (results[i].defined() && grad.sizes() == node.outputs[0].sizes &&
        expands_to(node.inputs[i].sizes, results[i].sizes())) {
      trace_.slopes.push_back(slope(found->second, i, grad, results[i]));
    }
  }
}

/// Under create_graph, the ops of a derivative save tensors, and so call the pack hooks that are in force.
bool GradientAudit::runs_pack_hooks() const {
  const engine::AutogradState& state = context_.autograd();
  return state.pass != nullptr && state.pass->creates_graph() && !state.saved_tensor_hooks.empty();
}

/// A write through `.data` escapes the version check, and makes a gradient wrong by the loop's own doing.
bool GradientAudit::is_intact(const Application& application, std::span<const engine::Tensor> saved) const {
  return std::ranges::all_of(saved, [&](const engine::Tensor& tensor) {
    const auto write = tensor.defined() ? last_write_.find(tensor->storage->serial()) : last_write_.end();
    const bool is_own_result = application.in_place && &tensor == &saved.back();
    return write == last_write_.end() || write->second <= application.writes_before + (is_own_result ? 1 : 0);
  });
}

engine::Tensor GradientAudit::restore(const Copy& copy) {
  engine::Tensor tensor = engine::Tensor::allocate(scratch_, copy.layout, std::ssize(copy.memory));
  if (!copy.memory.empty())
    scratch_.device().write(tensor.address(), copy.memory.data(), std::ssize(copy.memory));
  return tensor;
}

GradientAudit::Probe GradientAudit::probe(const Application& application, std::size_t moved, int direction,
                                          const Dims& shown) {
  Copy nudged = application.inputs[moved];
  nudge(nudged.memory, direction);
  engine::Tensors inputs;
  for (std::size_t i = 0; i < application.inputs.size(); ++i)
    inputs.push_back(restore(i == moved ? nudged : application.inputs[i]));
  std::vector<double> input = expand(inputs[moved], shown).values();
  if (!application.in_place)
    return {std::move(input), engine::apply(application.op, inputs, application.attrs).values()};
  engine::apply_in_place(application.op, inputs, application.attrs);
  return {std::move(input), inputs[0].values()};
}

Slope GradientAudit::slope(const Application& application, std::size_t input, const engine::Tensor& grad,
                           const engine::Tensor& result) {
  const Probe low = probe(application, input, -1, result.sizes());
  const Probe middle = probe(application, input, 0, result.sizes());
  const Probe high = probe(application, input, 1, result.sizes());
  Slope slope{.op = application.op, .sample = trace_.samples.size()};

  double terms = std::numeric_limits<float>::min();  // bounds what an op sums for one element of its result
  const std::vector<double> derivative = result.values();
  for (std::size_t k = 0; k < derivative.size(); ++k) {
    const double change = derivative[k] * (high.input[k] - low.input[k]);
    slope.computed += change;
    slope.uncertainty += kStep * std::abs(change);
    terms += std::abs(middle.input[k]);
  }
  for (std::size_t i = 0; i < application.inputs.size(); ++i) {
    if (i != input) terms *= std::max(1.0, largest(restore(application.inputs[i]).values()));
  }
  const double rounding = kRounding * (terms + largest(middle.output));
  const std::vector<double> weights = grad.values();
  for (std::size_t k = 0; k < weights.size(); ++k) {
    const double change = high.output[k] - low.output[k];
    // The second difference is as large as the error that a kink or a jump within the step causes.
    const double bend = high.output[k] - 2 * middle.output[k] + low.output[k];
    slope.differenced += weights[k] * change;
    slope.uncertainty += std::abs(weights[k]) * (2 * std::abs(bend) + kStep * std::abs(change) + rounding) +
                         std::numeric_limits<float>::min();
  }
  return slope;
}

}  // namespace leakloop
