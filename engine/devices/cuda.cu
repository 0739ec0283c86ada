#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <cstdio>

#include "engine/devices/cuda_module.h"
#include "engine/kernels/kernel.h"

namespace leakloop::engine {
namespace {

using kernels::Index;

constexpr int kThreadsPerBlock = 256;
constexpr Index kMaxBlocks = 65535;
constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;

void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw DeviceError(std::string(call) + ": " + cudaGetErrorString(status));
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
  void operator()(std::byte* memory) const { report(cudaFree(memory), "cudaFree"); }
  void operator()(cudaStream_t stream) const { report(cudaStreamDestroy(stream), "cudaStreamDestroy"); }
  void operator()(cublasHandle_t handle) const { report(cublasDestroy(handle), "cublasDestroy"); }
};

template <class Pointer>
using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>, Release>;

Owned<std::byte*> allocate_or_throw(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "cudaMalloc");
  return Owned<std::byte*>(static_cast<std::byte*>(memory));
}

template <class Body>
__global__ void __launch_bounds__(kThreadsPerBlock) run_items(const Body body, const Index size) {
  const Index threads = static_cast<Index>(gridDim.x) * blockDim.x;
  for (Index item = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x; item < size; item += threads) {
    body(item, item + 1);
  }
}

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

    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    stream_.reset(stream);
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle), "cublasCreate");
    blas_.reset(handle);
    // Setting the stream resets the workspace, so it comes first.
    check(cublasSetStream(handle, stream), "cublasSetStream");
    workspace_ = allocate_or_throw(kWorkspaceBytes);
    check(cublasSetWorkspace(handle, workspace_.get(), kWorkspaceBytes), "cublasSetWorkspace");
  }

  std::string name() const override { return name_; }

  std::byte* allocate(std::int64_t bytes) override {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // or the next launch would be blamed for it
      return nullptr;
    }
    check(status, "cudaMalloc");
    return static_cast<std::byte*>(memory);
  }
  void release(std::byte* memory, std::int64_t /*bytes*/) noexcept override {
    report(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
    Release{}(memory);
  }
  std::optional<std::int64_t> free_bytes() override {
    synchronize();
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return static_cast<std::int64_t>(free);
  }

  std::byte* scratch(std::int64_t bytes) override {
    if (bytes > scratch_bytes_) {
      synchronize();
      scratch_ = allocate_or_throw(bytes);
      scratch_bytes_ = bytes;
    }
    return scratch_.get();
  }
  void launch(const kernels::Kernel& kernel) override {
    std::visit([this](const auto& body) { launch_body(body); }, kernel.body);
  }
  void gemm(const Gemm& g) override {
    const float one = 1;
    check(cublasSgemm_64(blas_.get(), g.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N,
                         g.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N, g.m, g.n, g.k, &one, g.a, g.lda, g.b,
                         g.ldb, &g.beta, g.c, g.ldc),
          "cublasSgemm");
  }
  void read(void* host, const std::byte* memory, std::int64_t bytes) override {
    copy(host, memory, bytes, cudaMemcpyDeviceToHost);
  }
  void write(std::byte* memory, const void* host, std::int64_t bytes) override {
    copy(memory, host, bytes, cudaMemcpyHostToDevice);
  }

 private:
  template <class Body>
  void launch_body(const Body& body) {
    const Index size = body.size();
    if (size == 0) return;  // an empty grid is an error to CUDA
    const Index blocks = kernels::smaller((size + kThreadsPerBlock - 1) / kThreadsPerBlock, kMaxBlocks);
    run_items<<<static_cast<unsigned>(blocks), kThreadsPerBlock, 0, stream_.get()>>>(body, size);
    check(cudaGetLastError(), "kernel launch");
  }
  void copy(void* to, const void* from, std::int64_t bytes, cudaMemcpyKind direction) {
    check(cudaMemcpyAsync(to, from, bytes, direction, stream_.get()), "cudaMemcpyAsync");
    synchronize();
  }
  void synchronize() { check(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize"); }

  std::string name_;
  Owned<cudaStream_t> stream_;
  Owned<std::byte*> workspace_;
  Owned<cublasHandle_t> blas_;
  Owned<std::byte*> scratch_;
  std::int64_t scratch_bytes_ = 0;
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
