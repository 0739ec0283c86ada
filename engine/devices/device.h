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

  /// Null when out of memory.
  virtual std::byte* allocate(std::int64_t bytes) = 0;
  virtual void release(std::byte* memory, std::int64_t bytes) noexcept = 0;
  /// Tells a memory checker which cached bytes may be touched.
  virtual void set_accessible(std::byte* /*memory*/, std::int64_t /*bytes*/, bool /*accessible*/) noexcept {}
  /// What the device itself says is free, if it can tell.
  virtual std::optional<std::int64_t> free_bytes() { return std::nullopt; }

  /// Working memory outside the allocator's figures, valid until the next call.
  virtual std::byte* scratch(std::int64_t bytes) = 0;
  virtual void launch(const kernels::Kernel& kernel) = 0;
  virtual void gemm(const Gemm& gemm) = 0;
  virtual void read(void* host, const std::byte* memory, std::int64_t bytes) = 0;
  virtual void write(std::byte* memory, const void* host, std::int64_t bytes) = 0;
};

std::shared_ptr<Device> cpu_device();
std::shared_ptr<Device> meta_device();
/// Loads the CUDA module. Throws DeviceError with the reason if there is no usable GPU.
std::shared_ptr<Device> cuda_device();

/// "cpu", "meta" or "cuda".
std::shared_ptr<Device> open_device(std::string_view name);

}  // namespace leakloop::engine
