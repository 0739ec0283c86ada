#pragma once

// A stand-in for as much of the CUDA runtime as engine/devices/cuda.cu uses. It is a test fixture, and no
// GPU.
//
// It is as strict as NVIDIA's documentation allows. Work runs only when its stream is synchronised, the host
// cannot touch device memory, and a call that breaks a rule says so and fails.

#include <cstddef>
#include <functional>

// NOLINTBEGIN: the names and types are NVIDIA's
#define __global__
#define __device__
#define __launch_bounds__(threads)

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInsufficientDriver = 35,
  cudaErrorInvalidResourceHandle = 400,
  cudaErrorUnknown = 999,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost = 2 };
constexpr unsigned cudaStreamNonBlocking = 1;

using cudaStream_t = struct CUstream_st*;

struct dim3 {
  constexpr dim3(unsigned first = 1) : x(first) {}
  unsigned x;
};
inline dim3 gridDim, blockDim, blockIdx, threadIdx;

struct cudaDeviceProp {
  char name[256];
  int multiProcessorCount;
  int maxThreadsPerMultiProcessor;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError();
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaMalloc(void** memory, std::size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

namespace stand_in {
/// Queues a call of `thread` for each thread of the grid.
cudaError_t launch(const cudaLaunchConfig_t& config, std::function<void()> thread);
}  // namespace stand_in

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ...) <= 4096, "a kernel's parameters may take at most 4 KiB");
  static_assert((std::is_trivially_copyable_v<Parameters> && ...),
                "a kernel's parameters are copied as bytes");
  return stand_in::launch(*config, [=] { kernel(arguments...); });
}
// NOLINTEND
