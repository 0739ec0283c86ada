// One suite for every device that computes. Without a GPU, the cuda tests are skipped. The stand_in tests run
// the same source on a stand-in for CUDA.

#include <fstream>

#include "engine/autograd/backward.h"
#include "engine/ops/definition.h"
#include "properties/loop/interpreter.h"
#include "properties/plumbing/json.h"
#include "properties/targets/engine_bridge.h"
#include "properties/targets/engine_machine.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

using engine::Tensor;
using engine::Tensors;

std::vector<Json> recorded_rows() {
  std::vector<Json> rows;
  std::ifstream file(source_dir() / "tests/data/values.jsonl");
  for (std::string line; std::getline(file, line);) rows.push_back(Json::parse(line));
  return rows;
}

/// An expression of the loop language, as a function of the tensors `a` and `b`.
class Expression {
 public:
  Expression(const std::shared_ptr<engine::Device>& device, const std::string& text)
      : context_(device),
        program_(program_of(
            "import torch\nimport torch.nn.functional as F\nfrom torch.utils.checkpoint import checkpoint\n"
            "def f(a, b): return " +
            text + "\nfor i in range(1): pass")) {
    interpreter_.set_up();
  }

  Tensor operator()(const Tensors& inputs) {
    return bridge::unwrap(interpreter_.call(interpreter_.variables().get("f"), bridge::wrap(heap_, inputs)));
  }

  /// The recorded inputs, moved by `step` along a fixed direction.
  Tensors inputs(const Json& header, double step = 0) {
    Tensors tensors;
    for (const char* name : {"a", "b"}) {
      std::vector<double> values = header.at(name);
      for (std::size_t i = 0; i < values.size(); ++i) values[i] += step * direction(i + 12 * tensors.size());
      tensors.push_back(engine::from_values(context_, {3, 4}, values).set_requires_grad());
    }
    return tensors;
  }
  const engine::Context& context() const { return context_; }
  static double direction(std::size_t i) { return std::sin(1 + 2.4 * static_cast<double>(i)); }

 private:
  loop::Heap heap_;
  engine::Context context_;
  loop::Program program_;
  std::unique_ptr<loop::Machine> machine_ = make_engine_machine(context_, heap_);
  loop::Interpreter interpreter_{program_, heap_, *machine_, {}, [](const auto&, const auto&) {}};
};

/// A scalar that depends on every element, each with a weight of its own, and not linearly.
Tensor weighed(const Tensor& tensor) {
  const Tensor ramp =
      engine::create(tensor.context(), Layout::contiguous(tensor.sizes()), {.start = 0.7, .step = 1.3});
  return sum((tensor + tensor * tensor * 0.1) * sin(ramp));
}

/// Of the weighed result for order 0, and of the weighed gradients of the order below for any other.
Tensor objective(Expression& f, const Tensors& inputs, int order) {
  if (order == 0) return weighed(f(inputs));
  const Tensor lower = objective(f, inputs, order - 1);
  Tensor total = sum(inputs[0]);
  for (const Tensor& grad : engine::grad({&lower, 1}, {}, inputs, {.create_graph = true})) {
    if (grad.defined()) total = total + weighed(grad);
  }
  return total;
}

class DeviceSuite : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      device =
          GetParam() == "stand_in" ? engine::cuda_device(stand_in_module()) : engine::open_device(GetParam());
    } catch (const engine::DeviceError& error) {
      ASSERT_EQ(GetParam(), "cuda") << error.what();
      GTEST_SKIP() << error.what();
    }
    ASSERT_GT(rows.size(), 100);
  }

  std::shared_ptr<engine::Device> device;
  std::vector<Json> rows = recorded_rows();
};

TEST_P(DeviceSuite, ForwardValuesMatchPyTorch) {
  for (const Json& row : std::span(rows).subspan(1)) {
    SCOPED_TRACE(row["expression"]);
    Expression f(device, row["expression"]);
    const Tensor result = f(f.inputs(rows[0]));
    ASSERT_EQ(to_string(result.layout()), row["type"].get<std::string>());
    const std::vector<double> values = result.values();
    for (std::size_t i = 0; i < values.size(); ++i) {
      ASSERT_NEAR(values[i], row["values"][i].get<double>(), 1e-5 * (1 + std::abs(values[i])))
          << "element " << i;
    }
  }
}

TEST_P(DeviceSuite, FirstAndSecondDerivativesOfEveryOpMatchFiniteDifferences) {
  constexpr double kStep = 2e-3;
  std::set<std::string_view> ops_seen;
  for (const Json& row : std::span(rows).subspan(1)) {
    Expression f(device, row["expression"]);
    const Tensors inputs = f.inputs(rows[0]);
    for (int order = 0; order < 2 && f(inputs).requires_grad(); ++order) {
      const Tensor value = objective(f, inputs, order);
      for (const engine::Object* object : f.context().objects()) {
        if (const auto* node = dynamic_cast<const engine::Node*>(object)) ops_seen.insert(node->name());
      }
      double slope = 0;
      const Tensors grads = engine::grad({&value, 1}, {}, inputs);
      for (std::size_t i = 0; i < 24; ++i)
        slope += grads[i / 12].defined() ? grads[i / 12].values()[i % 12] * Expression::direction(i) : 0;
      const auto at = [&](double step) { return objective(f, f.inputs(rows[0], step), order).item(); };
      // The second term is the rounding of float32, magnified by the small step.
      EXPECT_NEAR(slope, (at(kStep) - at(-kStep)) / (2 * kStep),
                  5e-3 * std::abs(slope) + 5e-4 * (4 + std::abs(value.item())))
          << row["expression"] << ", derivative " << order + 1;
    }
  }
  for (std::size_t i = 0; i < kOpCount; ++i) {
    const auto op = static_cast<Op>(i);
    const bool can_be_recorded = engine::definition_of(op).derivative != nullptr && op != Op::Cast;
    EXPECT_EQ(ops_seen.contains(name_of(op)), can_be_recorded) << name_of(op);
  }
}

TEST_P(DeviceSuite, ConvolutionWorksThroughBoundedScratch) {
  // The unfolded windows would take 16 MB, twice the scratch.
  engine::Context context(device);
  const Tensor image = engine::ones(context, {1, 1, 143, 143}).set_requires_grad();
  const Tensor weight = engine::ones(context, {1, 1, 16, 16}).set_requires_grad();
  const Tensor result = engine::apply(Op::Conv, {image, weight}, Window{.kernel = {16, 16}});
  EXPECT_EQ(result.values(), std::vector<double>(128 * 128, 256));
  engine::backward(sum(result));
  EXPECT_EQ(weight.grad().values(), std::vector<double>(256, 128 * 128));
  EXPECT_EQ(sum(image.grad()).item(), 256 * 128 * 128);
  EXPECT_LT(context.memory().requested.peak, 1 << 20);
}

TEST_P(DeviceSuite, LongSumsAndLargeBatchesAgreeWithTheCpu) {
  for (const char* text :
       {"torch.rand(70001).sum()", "torch.rand(3, 5000).mean(1)", "torch.rand(5000, 3).sum(0)",
        "torch.rand(90, 7, 90)[::2].sum((0, 2))", "torch.arange(100000).sum()",
        "torch.rand(7, 3, 4).transpose(1, 2) @ torch.rand(1, 3, 5).expand(7, 3, 5)",
        "F.conv2d(torch.rand(9, 3, 48, 48) * a.sum(), torch.rand(2, 3, 8, 8) * b.sum()).mean(0)"}) {
    std::vector<std::vector<double>> results;
    for (const auto& each : {device, engine::cpu_device()}) {
      Expression f(each, text);
      const Tensors inputs = f.inputs(rows[0]);
      const Tensor result = f(inputs);
      results.push_back(result.values());
      if (!result.requires_grad()) continue;
      engine::backward(weighed(result * 1e-3));
      for (const Tensor& input : inputs) results.back().push_back(input.grad().values()[0]);
    }
    for (std::size_t i = 0; i < results[0].size(); ++i)
      ASSERT_NEAR(results[0][i], results[1][i], 1e-3 * std::abs(results[1][i])) << text << ", element " << i;
  }
}

TEST_P(DeviceSuite, RandomNumbersAreTheSameOnEveryDevice) {
  engine::Context here(device);
  engine::Context cpu;
  const Tensor uniform = engine::rand(here, {10'000});
  EXPECT_EQ(uniform.values(), engine::rand(cpu, {10'000}).values());
  EXPECT_NEAR(mean(uniform).item(), 0.5, 0.02);
  EXPECT_NEAR(mean(pow(engine::create(here, uniform.layout(), Initializer::normal()), 2)).item(), 1, 0.05);
}

TEST_P(DeviceSuite, WorksOnAfterRunningOutOfMemory) {
  engine::Context context(device);
  engine::zeros(context, {1000});
  EXPECT_THROW(engine::zeros(context, {std::int64_t{1} << 42}), engine::OutOfMemory);
  EXPECT_EQ(context.memory().reserved.current, 0);
  EXPECT_EQ(sum(engine::ones(context, {5})).item(), 5);
}

/// What only a device with a driver can show.
class GpuSuite : public DeviceSuite {};

TEST_P(GpuSuite, ReservedBytesMatchTheDriver) {
  engine::Context context(device);
  engine::ones(context, {1});  // the first launch loads the kernels
  context.allocator().empty_cache();
  const std::int64_t before = device->free_bytes().value();
  Tensors tensors{engine::ones(context, {100}), engine::ones(context, {1 << 20}),
                  engine::ones(context, {50 << 20})};
  // A real driver takes page tables and code from the same memory, 2 MiB at a time.
  const std::int64_t drivers_own = GetParam() == "cuda" ? 8 << 20 : 0;
  EXPECT_LE(std::abs(before - device->free_bytes().value() - context.memory().reserved.current), drivers_own);
  tensors.clear();
  context.allocator().empty_cache();
  EXPECT_LE(std::abs(device->free_bytes().value() - before), drivers_own);
}

TEST_P(GpuSuite, IndexesBeyond32Bits) {
  constexpr std::int64_t kCount = (std::int64_t{1} << 32) + 5;
  if (device->free_bytes().value() < 2 * kCount) GTEST_SKIP() << "this needs 8 GiB of free GPU memory";
  engine::Context context(device);
  EXPECT_EQ(sum(engine::create(context, Layout::contiguous({kCount}, DType::Bool), Initializer::constant(1)))
                .item(),
            kCount);
}

std::string device_name(const testing::TestParamInfo<std::string>& info) { return info.param; }

INSTANTIATE_TEST_SUITE_P(On, DeviceSuite, testing::Values("cpu", "stand_in", "cuda"), device_name);
INSTANTIATE_TEST_SUITE_P(On, GpuSuite, testing::Values("stand_in", "cuda"), device_name);

}  // namespace
}  // namespace leakloop::tests
