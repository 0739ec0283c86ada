#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace leakloop::engine {

namespace kernels {
struct Kernel;
}

/// `c = op(a) * op(b) + beta * c`, in the column-major terms of BLAS and cuBLAS. No size is zero.
struct Gemm {
  bool transpose_a = false, transpose_b = false;
  std::int64_t m = 0, n = 0, k = 0;
  const float* a = nullptr;
  std::int64_t lda = 1;
  const float* b = nullptr;
  std::int64_t ldb = 1;
  float beta = 0;
  float* c = nullptr;
  std::int64_t ldc = 1;
};

/// Several products of one shape, whose matrices lie that many floats apart. The results must not overlap.
struct Batch {
  std::int64_t count = 1;
  std::int64_t stride_a = 0, stride_b = 0, stride_c = 0;
};

/// A device cannot be opened, or one of its calls failed.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Raw memory and the means to compute on it. Work may be queued, but runs in the order it was given.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  /// False for meta, whose addresses lead nowhere.
  virtual bool computes() const { return true; }
  /// How many items of a kernel it works on at once. Ops divide their work more finely for more.
  virtual std::int64_t threads() const { return 1; }

  /// Null when out of memory.
  virtual std::byte* allocate(std::int64_t bytes) = 0;
  virtual void release(std::byte* memory, std::int64_t bytes) noexcept = 0;
  /// Tells a memory checker which cached bytes may be touched.
  virtual void set_accessible(std::byte* /*memory*/, std::int64_t /*bytes*/, bool /*accessible*/) noexcept {}
  /// A memory checker that knows only the driver's allocations needs one for each tensor. A device that is
  /// run under one gives that here, and the tensor uses it in place of its block. Any other gives null.
  virtual std::byte* isolate(std::int64_t /*bytes*/) { return nullptr; }
  virtual void release_isolated(std::byte* /*memory*/) noexcept {}
  /// What the device itself says is free, if it can tell.
  virtual std::optional<std::int64_t> free_bytes() { return std::nullopt; }

  /// Working memory outside the allocator's figures, valid until the next call.
  virtual std::byte* scratch(std::int64_t bytes) = 0;
  virtual void launch(const kernels::Kernel& kernel) = 0;
  virtual void gemm(const Gemm& gemm) = 0;
  /// Unless a device knows better, this is one `gemm` for each entry.
  virtual void gemm_batch(const Gemm& first, const Batch& batch) {
    for (std::int64_t i = 0; i < batch.count; ++i) {
      Gemm entry = first;
      entry.a += i * batch.stride_a;
      entry.b += i * batch.stride_b;
      entry.c += i * batch.stride_c;
      gemm(entry);
    }
  }
  virtual void read(void* host, const std::byte* memory, std::int64_t bytes) = 0;
  virtual void write(std::byte* memory, const void* host, std::int64_t bytes) = 0;
};

std::shared_ptr<Device> cpu_device();
std::shared_ptr<Device> meta_device();
/// Loads the CUDA module. Throws DeviceError with the reason if there is no usable GPU.
std::shared_ptr<Device> cuda_device();
/// The same, with the module in that file.
std::shared_ptr<Device> cuda_device(const std::string& module_file);

/// "cpu", "meta" or "cuda".
std::shared_ptr<Device> open_device(std::string_view name);

}  // namespace leakloop::engine
