#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <set>
#include <utility>
#include <vector>

#include "state.h"

struct CUstream_st {  // NOLINT(readability-identifier-naming): the name is NVIDIA's
  std::vector<std::function<void()>> queue;
};

namespace stand_in {
namespace {

constexpr std::size_t kCapacity = std::size_t{4} << 30;
constexpr std::size_t kPage = 4096;
constexpr std::size_t kAlignment = 256;
constexpr std::size_t kMaxBytesSpoilt = std::size_t{2} << 20;

/// An allocation ends where its pages do, and an inaccessible page follows, so that a kernel cannot run past
/// it.
struct Allocation {
  std::size_t bytes = 0;
  std::byte* pages = nullptr;
  std::size_t length = 0;
};

struct Runtime {
  Ledger ledger;
  std::map<const std::byte*, Allocation> allocations;
  std::size_t taken = 0;
  std::set<cudaStream_t> streams;
  cudaError_t last_error = cudaSuccess;
};

Runtime& runtime() {
  static auto* const instance = new Runtime;  // A device may be closed after the statics have gone.
  return *instance;
}

std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

cudaError_t fail(cudaError_t error) { return runtime().last_error = error; }

void protect_all(int access) {
  for (const auto& [address, each] : runtime().allocations) mprotect(each.pages, each.length, access);
}

void drain(cudaStream_t stream) {
  if (stream->queue.empty()) return;
  protect_all(PROT_READ | PROT_WRITE);
  for (const auto& work : std::exchange(stream->queue, {})) work();
  protect_all(PROT_NONE);
}

}  // namespace

bool is_made_to_fail(const char* function) {
  Ledger& ledger = runtime().ledger;
  ++ledger.calls[function];
  if (ledger.calls_in_all++ != ledger.failing_call) return false;
  ledger.failed = function;
  return true;
}

bool require(bool holds, std::string_view rule) {
  if (!holds) {
    ++runtime().ledger.broken_rules;
    std::fprintf(stderr, "stand-in: a rule is broken: %s\n", std::string(rule).c_str());
  }
  return holds;
}

bool is_on_device(const void* memory, std::size_t bytes) {
  const auto* first = static_cast<const std::byte*>(memory);
  const auto after = runtime().allocations.upper_bound(first);
  if (after == runtime().allocations.begin()) return false;
  const auto& [start, allocation] = *std::prev(after);
  return static_cast<std::size_t>(first - start) + bytes <= allocation.bytes;
}

bool is_stream(cudaStream_t stream) {
  return require(runtime().streams.contains(stream),
                 "work must go to a stream that was created and is alive");
}

void enqueue(cudaStream_t stream, std::function<void()> work) { stream->queue.push_back(std::move(work)); }

cudaError_t launch(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  if (is_made_to_fail("cudaLaunchKernelEx")) return fail(cudaErrorUnknown);
  if (!is_stream(config.stream)) return fail(cudaErrorInvalidResourceHandle);
  const unsigned blocks = config.gridDim.x;
  const unsigned threads = config.blockDim.x;
  if (!require(blocks >= 1 && blocks < 1U << 31U && threads >= 1 && threads <= 1024, "the size of a grid"))
    return fail(cudaErrorInvalidConfiguration);
  runtime().ledger.longest_grid = std::max(runtime().ledger.longest_grid, std::int64_t{blocks} * threads);
  // A GPU promises no order, so the threads run backwards.
  enqueue(config.stream, [blocks, threads, thread = std::move(thread)] {
    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
      for (threadIdx.x = threads; threadIdx.x-- > 0;) thread();
    }
  });
  return cudaSuccess;
}

}  // namespace stand_in

using namespace stand_in;

Ledger* stand_in_ledger() { return &runtime().ledger; }

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  return error == cudaErrorUnknown ? "the stand-in has made this call fail" : "invalid argument";
}

cudaError_t cudaGetLastError() { return std::exchange(runtime().last_error, cudaSuccess); }

cudaError_t cudaGetDeviceCount(int* count) {
  if (is_made_to_fail(__func__)) return fail(cudaErrorUnknown);
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if (is_made_to_fail(__func__)) return fail(cudaErrorUnknown);
  if (!require(device == 0, "there is only one device")) return fail(cudaErrorInvalidValue);
  *properties = {"a stand-in, not a GPU", 2, 1024};
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  if (is_made_to_fail(__func__)) return fail(cudaErrorUnknown);
  if (bytes > kCapacity - runtime().taken) return fail(cudaErrorMemoryAllocation);
  *memory = nullptr;
  if (bytes == 0) return cudaSuccess;
  const std::size_t length = round_up(bytes, kPage);
  void* mapping = mmap(nullptr, length + kPage, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return fail(cudaErrorMemoryAllocation);
  auto* pages = static_cast<std::byte*>(mapping);
  std::memset(pages, 0xff, std::min(length, kMaxBytesSpoilt));  // New memory is not zeroed. These are NaNs.
  mprotect(pages, length + kPage, PROT_NONE);
  std::byte* start = pages + length - round_up(bytes, kAlignment);
  runtime().allocations[start] = {bytes, pages, length};
  runtime().taken += bytes;
  ++runtime().ledger.resources;
  *memory = start;
  return cudaSuccess;
}

// A call that gives something back does so even when it is made to fail, since no caller could do more.

cudaError_t cudaFree(void* memory) {
  const bool fails = is_made_to_fail(__func__);
  const auto found = runtime().allocations.find(static_cast<std::byte*>(memory));
  if (!require(found != runtime().allocations.end(), "only what cudaMalloc gave can be freed, and only once"))
    return fail(cudaErrorInvalidValue);
  const auto is_idle = [](cudaStream_t stream) { return stream->queue.empty(); };
  if (!require(std::ranges::all_of(runtime().streams, is_idle), "cudaFree need not wait for queued work"))
    return fail(cudaErrorInvalidValue);
  munmap(found->second.pages, found->second.length + kPage);
  runtime().taken -= found->second.bytes;
  runtime().allocations.erase(found);
  --runtime().ledger.resources;
  return fails ? fail(cudaErrorUnknown) : cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  if (is_made_to_fail(__func__)) return fail(cudaErrorUnknown);
  *free = kCapacity - runtime().taken;
  *total = kCapacity;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  if (is_made_to_fail(__func__)) return fail(cudaErrorUnknown);
  if (!require(flags <= cudaStreamNonBlocking, "the flags of a stream")) return fail(cudaErrorInvalidValue);
  runtime().streams.insert(*stream = new CUstream_st);
  ++runtime().ledger.resources;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const bool fails = is_made_to_fail(__func__);
  if (!is_stream(stream)) return fail(cudaErrorInvalidResourceHandle);
  drain(stream);
  runtime().streams.erase(stream);
  delete stream;
  --runtime().ledger.resources;
  return fails ? fail(cudaErrorUnknown) : cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const bool fails = is_made_to_fail(__func__);
  if (!is_stream(stream)) return fail(cudaErrorInvalidResourceHandle);
  drain(stream);
  return fails ? fail(cudaErrorUnknown) : cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (is_made_to_fail(__func__)) return fail(cudaErrorUnknown);
  if (!is_stream(stream)) return fail(cudaErrorInvalidResourceHandle);
  if (bytes == 0) return cudaSuccess;
  const bool goes_to_device = kind == cudaMemcpyHostToDevice;
  if (!require(
          is_on_device(goes_to_device ? to : from, bytes) && !is_on_device(goes_to_device ? from : to, 1),
          "a copy's pointers must match its direction, and stay within their allocation"))
    return fail(cudaErrorInvalidValue);
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}
