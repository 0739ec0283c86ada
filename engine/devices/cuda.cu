// The CUDA device. nvcc compiles this for GPUs, and the tests compile it as C++ against tests/stand_in.

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "engine/devices/cuda_module.h"
#include "engine/kernels/kernel.h"

namespace leakloop::engine {
namespace {

using kernels::Index;

constexpr int kThreadsPerBlock = 256;
/// A grid has at most this many times the threads that the GPU holds at once. Each then takes several items.
constexpr Index kMaxWaves = 8;
constexpr Index kWorkspaceBytes = Index{32} << 20;
constexpr Index kLeastScratchBytes = Index{16} << 20;
constexpr Index kMaxSpareBytes = Index{512} << 20;

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // The runtime would otherwise give this error again.
  throw DeviceError(std::string(call) + ": " + cudaGetErrorString(status));
}

void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw DeviceError(std::string(call) + ": " + cublasGetStatusString(status));
}

/// For the calls that give something back, which run in destructors and so cannot throw.
template <class Status>
void report(Status status, const char* call) noexcept {
  try {
    check(status, call);
  } catch (const DeviceError& error) {
    std::fprintf(stderr, "leakloop: %s\n", error.what());
  }
}

struct Release {
  void operator()(cudaStream_t stream) const { report(cudaStreamDestroy(stream), "cudaStreamDestroy"); }
  void operator()(cublasHandle_t handle) const { report(cublasDestroy(handle), "cublasDestroy"); }
};

template <class Pointer>
using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>, Release>;

/// Frees device memory, once the work that may still use it is done.
struct Free {
  cudaStream_t stream = nullptr;

  void operator()(std::byte* memory) const {
    report(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
    report(cudaFree(memory), "cudaFree");
  }
};

struct Memory {
  std::unique_ptr<std::byte, Free> data;
  Index bytes = 0;
};

__device__ Index first_item() { return static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ Index grid_threads() { return static_cast<Index>(gridDim.x) * blockDim.x; }

template <class Body>
__global__ void __launch_bounds__(kThreadsPerBlock) run_items(const Body body, const Index size) {
  for (Index item = first_item(); item < size; item += grid_threads()) body(item, item + 1);
}

__global__ void __launch_bounds__(kThreadsPerBlock) run_flat(const kernels::Map map, const Index size) {
  map.run_flat(first_item(), size, grid_threads());
}

cublasOperation_t operation(bool transposes) { return transposes ? CUBLAS_OP_T : CUBLAS_OP_N; }

/// All work goes to one stream, so a freed block can be handed out again at once.
class CudaDevice final : public Device {
 public:
  CudaDevice() {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver) {
      throw DeviceError("there is no NVIDIA driver, or it is older than the CUDA runtime");
    }
    check(status, "cudaGetDeviceCount");
    if (count == 0) throw DeviceError("there is no NVIDIA GPU");

    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, 0), "cudaGetDeviceProperties");
    name_ = std::string("cuda (") + properties.name + ")";
    threads_ = Index{properties.multiProcessorCount} * properties.maxThreadsPerMultiProcessor;

    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    stream_.reset(stream);
    workspace_ = obtain_or_throw(kWorkspaceBytes);
    probe();
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle), "cublasCreate");
    blas_.reset(handle);
    // Setting the stream resets the workspace, so it comes first.
    check(cublasSetStream(handle, stream), "cublasSetStream");
    check(cublasSetWorkspace(handle, workspace_.data.get(), kWorkspaceBytes), "cublasSetWorkspace");
  }

  std::string name() const override { return name_; }
  Index threads() const override { return threads_; }

  std::byte* allocate(Index bytes) override {
    const auto spare =
        std::find_if(spares_.begin(), spares_.end(), [&](auto& each) { return each.bytes == bytes; });
    if (spare == spares_.end()) return obtain(bytes).data.release();
    std::byte* memory = spare->data.release();
    spares_.erase(spare);
    spare_bytes_ -= bytes;
    return memory;
  }
  /// Each loop asks for the same few segments, and the driver takes far longer over one than the loop does.
  void release(std::byte* memory, Index bytes) noexcept override {
    Memory segment = adopt(memory, bytes);
    if (bytes > kMaxSpareBytes) return;
    spares_.push_back(std::move(segment));
    for (spare_bytes_ += bytes; spare_bytes_ > kMaxSpareBytes; spares_.erase(spares_.begin()))
      spare_bytes_ -= spares_.front().bytes;
  }
  std::optional<Index> free_bytes() override {
    drop_spares();
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return static_cast<Index>(free);
  }

  std::byte* isolate(Index bytes) override {
    return isolates_ ? obtain_or_throw(bytes).data.release() : nullptr;
  }
  void release_isolated(std::byte* memory) noexcept override { adopt(memory, 0); }

  std::byte* scratch(Index bytes) override {
    if (isolates_) {
      scratch_ = obtain_or_throw(bytes);
    } else if (bytes > scratch_.bytes) {
      scratch_ = obtain_or_throw(std::max(bytes, kLeastScratchBytes));
    }
    return scratch_.data.get();
  }
  void launch(const kernels::Kernel& kernel) override {
    if (const auto* map = std::get_if<kernels::Map>(&kernel.body); map != nullptr && map->is_flat()) {
      start(run_flat, *map);
    } else {
      std::visit([this]<class Body>(const Body& body) { this->start(run_items<Body>, body); }, kernel.body);
    }
  }
  void gemm(const Gemm& g) override {
    const float one = 1;
    check(cublasSgemm_64(blas_.get(), operation(g.transpose_a), operation(g.transpose_b), g.m, g.n, g.k, &one,
                         g.a, g.lda, g.b, g.ldb, &g.beta, g.c, g.ldc),
          "cublasSgemm");
  }
  void gemm_batch(const Gemm& g, const Batch& batch) override {
    if (batch.count == 1) return gemm(g);
    const float one = 1;
    check(cublasSgemmStridedBatched_64(blas_.get(), operation(g.transpose_a), operation(g.transpose_b), g.m,
                                       g.n, g.k, &one, g.a, g.lda, batch.stride_a, g.b, g.ldb, batch.stride_b,
                                       &g.beta, g.c, g.ldc, batch.stride_c, batch.count),
          "cublasSgemmStridedBatched");
  }
  void read(void* host, const std::byte* memory, Index bytes) override {
    copy(host, memory, bytes, cudaMemcpyDeviceToHost);
  }
  void write(std::byte* memory, const void* host, Index bytes) override {
    copy(memory, host, bytes, cudaMemcpyHostToDevice);
  }

 private:
  /// A driver that is too old for the module, or a GPU that it has no code for, shows only at the first
  /// launch.
  void probe() {
    try {
      launch({kernels::Generate{.out = {workspace_.data.get()}, .count = 1}});
      synchronize();
    } catch (const DeviceError& error) {
      throw DeviceError(name_ + " cannot run this build's kernels: " + error.what());
    }
  }

  Memory adopt(void* memory, Index bytes) const {
    return {{static_cast<std::byte*>(memory), Free{stream_.get()}}, bytes};
  }
  /// Its data is null if the GPU is out of memory.
  Memory obtain(Index bytes) {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status != cudaErrorMemoryAllocation) {
      check(status, "cudaMalloc");
      return adopt(memory, bytes);
    }
    cudaGetLastError();
    if (spares_.empty()) return {};
    drop_spares();
    return obtain(bytes);
  }
  Memory obtain_or_throw(Index bytes) {
    Memory memory = obtain(bytes);
    if (!memory.data) check(cudaErrorMemoryAllocation, "cudaMalloc");
    return memory;
  }
  void drop_spares() {
    spares_.clear();
    spare_bytes_ = 0;
  }

  template <class Body>
  void start(void (*kernel)(Body, Index), const Body& body) {
    const Index size = body.size();
    if (size == 0) return;  // An empty grid is an error to CUDA.
    const Index threads = std::min(size, kMaxWaves * threads_);
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>((threads + kThreadsPerBlock - 1) / kThreadsPerBlock));
    config.blockDim = dim3(static_cast<unsigned>(std::min<Index>(threads, kThreadsPerBlock)));
    config.stream = stream_.get();
    check(cudaLaunchKernelEx(&config, kernel, body, size), "cudaLaunchKernelEx");
  }
  void copy(void* to, const void* from, Index bytes, cudaMemcpyKind direction) {
    check(cudaMemcpyAsync(to, from, bytes, direction, stream_.get()), "cudaMemcpyAsync");
    synchronize();  // The caller may use or free the host's memory at once.
  }
  void synchronize() { check(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize"); }

  std::string name_;
  Index threads_ = 0;
  bool isolates_ = std::getenv("LEAKLOOP_CUDA_ISOLATE") != nullptr;
  Owned<cudaStream_t> stream_;
  Memory workspace_;
  Owned<cublasHandle_t> blas_;
  Memory scratch_;
  std::vector<Memory> spares_;  ///< oldest first
  Index spare_bytes_ = 0;
};

}  // namespace
}  // namespace leakloop::engine

leakloop::engine::Device* leakloop_open_cuda(std::string* problem) {
  try {
    return new leakloop::engine::CudaDevice();
  } catch (const leakloop::engine::DeviceError& error) {
    *problem = error.what();
    return nullptr;
  }
}
