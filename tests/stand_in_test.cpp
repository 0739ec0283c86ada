// engine/devices/cuda.cu on the stand-in for CUDA, which counts its calls and can fail each of them.

#include <dlfcn.h>

#include "engine/autograd/backward.h"
#include "engine/ops/ops.h"
#include "properties/generate/property.h"
#include "properties/loop/printer.h"
#include "tests/stand_in/ledger.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

class StandIn : public testing::Test {
 protected:
  void SetUp() override {
    void* module = dlopen(stand_in_module().c_str(), RTLD_NOW);
    ASSERT_NE(module, nullptr) << dlerror();
    ledger = reinterpret_cast<decltype(&stand_in_ledger)>(dlsym(module, "stand_in_ledger"))();
    *ledger = {};
  }
  void TearDown() override {
    unsetenv("LEAKLOOP_CUDA_ISOLATE");
    EXPECT_EQ(ledger->resources, 0);
    EXPECT_EQ(ledger->broken_rules, 0);
  }

  static std::shared_ptr<engine::Device> open() { return engine::cuda_device(stand_in_module()); }
  std::int64_t products() const {
    return ledger->calls["cublasSgemm"] + ledger->calls["cublasSgemmStridedBatched"];
  }

  static void expect_sound_loops(int count, Invariants invariants) {
    const auto found = find_bug(*engine_target_on(open()), invariants, 1, count);
    if (found) ADD_FAILURE() << found->signature << "\n" << loop::print(found->loop);
  }

  stand_in::Ledger* ledger = nullptr;
};

TEST_F(StandIn, GeneratedLoopsKeepTheInvariantsAndRarelyAllocate) {
  const int count = std::getenv("LEAKLOOP_FULL_SIZE") == nullptr ? 100 : 1000;
  expect_sound_loops(count, Invariants::all().without(Invariant::AllocationFailure));
  EXPECT_LT(ledger->calls["cudaMalloc"], 100);
  EXPECT_GT(ledger->calls["cudaLaunchKernelEx"], 10 * count);
  for (const auto& [function, count] : ledger->calls) fmt::print("{}: {}\n", function, count);
}

// The invariant runs a loop again for each of its allocations, so only the nightly run takes 1,000 loops.
TEST_F(StandIn, GeneratedLoopsSurviveFailedAllocations) {
  const int count = std::getenv("LEAKLOOP_FULL_SIZE") == nullptr ? 25 : 1000;
  expect_sound_loops(count, Invariants::only(Invariant::AllocationFailure));
}

TEST_F(StandIn, IsolationGivesEachTensorItsOwnAllocationAndChangesNoFigure) {
  setenv("LEAKLOOP_CUDA_ISOLATE", "1", 1);
  {
    engine::Context context(open());
    const engine::Tensor first = engine::ones(context, {3});
    const std::int64_t before = ledger->resources;
    const engine::Tensor second = first + first;
    EXPECT_EQ(ledger->resources, before + 1);
    EXPECT_EQ(second.values(), std::vector<double>(3, 2));
  }
  expect_sound_loops(10, Invariants::standard());
}

TEST_F(StandIn, ABatchedProductOrConvolutionIsOneCall) {
  engine::Context context(open());
  const engine::Tensor product = matmul(engine::ones(context, {50, 3, 4}), engine::ones(context, {50, 4, 5}));
  EXPECT_EQ(product.values(), std::vector<double>(50 * 3 * 5, 4));
  EXPECT_EQ(products(), 1);

  const engine::Tensor images = engine::ones(context, {50, 2, 4, 4}).set_requires_grad();
  const engine::Tensor weight = engine::ones(context, {3, 2, 2, 2}).set_requires_grad();
  const engine::Tensor result = engine::apply(Op::Conv, {images, weight}, Window{.kernel = {2, 2}});
  EXPECT_EQ(products(), 2);
  // The weight's gradient takes a second call, which sums those of the images.
  engine::backward(sum(result));
  EXPECT_EQ(products(), 5);
  EXPECT_EQ(weight.grad().values(), std::vector<double>(3 * 2 * 2 * 2, 50 * 3 * 3));
}

TEST_F(StandIn, ASumIsSpreadOverManyThreads) {
  engine::Context context(open());
  const engine::Tensor terms = engine::ones(context, {32'767});
  ledger->longest_grid = 0;
  EXPECT_EQ(sum(terms).item(), 32'767);
  EXPECT_GE(ledger->longest_grid, 1000);
}

TEST_F(StandIn, SpareSegmentsAreGivenBackBeforeMemoryRunsOut) {
  const std::shared_ptr<engine::Device> device = open();
  const std::int64_t free = device->free_bytes().value_or(0);
  device->release(device->allocate(free / 16), free / 16);
  std::byte* all = device->allocate(free);
  ASSERT_NE(all, nullptr);
  EXPECT_EQ(device->allocate(1), nullptr);
  device->release(all, free);
}

TEST_F(StandIn, TheHostCannotReadDeviceMemory) {
  engine::Context context(open());
  const engine::Tensor tensor = engine::ones(context, {1});
  EXPECT_DEATH(fmt::print("{}", *reinterpret_cast<const float*>(tensor.address())), "");
}

TEST_F(StandIn, EachCallThatFailsIsNamedAndLeaksNothing) {
  const loop::Program program = program_of(loop_with(
      "b = torch.tensor([1.0, 2.0]).view(2, 1, 1) * torch.ones(2, 2, 2)",
      "y = checkpoint(lambda x: (x @ w).sum() + (b @ (b * x)).sum(), w, use_reentrant=False)\n"
      "try:\n  (y + torch.ones(999).sum()).backward()\nexcept RuntimeError:\n  pass\nn = y.item()"));
  std::set<std::string> failed;
  for (std::int64_t call = 0;; ++call) {
    *ledger = {.failing_call = call};
    std::string told;
    testing::internal::CaptureStderr();
    try {
      const std::shared_ptr<engine::Device> device = open();
      EXPECT_EQ(check(program, *engine_target_on(device), {}).verdict, Verdict::Steady);
      device->free_bytes();
    } catch (const engine::DeviceError& error) {
      told = error.what();
    }
    told += testing::internal::GetCapturedStderr();
    if (ledger->failed.empty()) break;
    failed.insert(ledger->failed);
    ASSERT_NE(told.find(ledger->failed + ": the fake runtime has made this call fail"), std::string::npos)
        << told;
    ASSERT_EQ(ledger->resources, 0) << told;
    ASSERT_EQ(ledger->broken_rules, 0) << told;
  }
  EXPECT_EQ(failed.size(), 16);  // every function that can fail
}

TEST_F(StandIn, AGpuThatCannotRunTheKernelsIsRefusedAtOnce) {
  open();
  ASSERT_EQ(ledger->calls["cudaLaunchKernelEx"], 1);
  *ledger = {.failing_call = 4};
  try {
    open();
    ADD_FAILURE();
  } catch (const engine::DeviceError& error) {
    EXPECT_NE(std::string(error.what()).find("cannot run this build's kernels"), std::string::npos)
        << error.what();
  }
}

}  // namespace
}  // namespace leakloop::tests
