#include <cblas.h>
#include <sanitizer/asan_interface.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "engine/devices/device.h"
#include "engine/kernels/kernel.h"

namespace leakloop::engine {
namespace {

int blas_int(std::int64_t value) {
  if (value > std::numeric_limits<int>::max())
    throw DeviceError("a matrix dimension exceeds what BLAS takes");
  return static_cast<int>(value);
}

template <class Body>
void run_whole(const Body& body) {
  body(0, body.size());
}

/// A map of a few floats skips the kernel's copying of its operands into tiles.
void run_whole(const kernels::Map& body) {
  constexpr kernels::Index kFew = 64;
  if (body.is_flat() && body.size() <= kFew) return body.run_flat(0, body.size(), 1);
  body(0, body.size());
}

class CpuDevice final : public Device {
 public:
  CpuDevice() = default;
  CpuDevice(const CpuDevice&) = delete;
  CpuDevice& operator=(const CpuDevice&) = delete;
  ~CpuDevice() override {
    for (const Spare& spare : spares_) std::free(spare.memory);
  }

  std::string name() const override { return "cpu"; }

  std::byte* allocate(std::int64_t bytes) override {
    // Linux promises more than it has, and kills the process later.
    if (bytes > capacity_ - taken_) return nullptr;
    const auto spare = std::ranges::find(spares_, bytes, &Spare::bytes);
    auto* memory = spare != spares_.end() ? std::exchange(*spare, {}).memory
                                          : static_cast<std::byte*>(std::malloc(bytes));
    if (memory != nullptr) taken_ += bytes;
    return memory;
  }
  void release(std::byte* memory, std::int64_t bytes) noexcept override {
    taken_ -= bytes;
    if (bytes > kMaxSpareBytes) return std::free(memory);
    auto spare = std::ranges::find(spares_, nullptr, &Spare::memory);
    if (spare == spares_.end()) spare = spares_.begin() + evictions_++ % spares_.size();
    std::free(std::exchange(*spare, {memory, bytes}).memory);
  }
  void set_accessible([[maybe_unused]] std::byte* memory, [[maybe_unused]] std::int64_t bytes,
                      bool accessible) noexcept override {
    if (accessible) {  // NOLINT(bugprone-branch-clone): both are empty without AddressSanitizer
      ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    } else {
      ASAN_POISON_MEMORY_REGION(memory, bytes);
    }
  }

  std::byte* scratch(std::int64_t bytes) override {
    if (std::ssize(scratch_) < bytes) scratch_.resize(bytes);
    return scratch_.data();
  }
  void launch(const kernels::Kernel& kernel) override {
    std::visit([](const auto& body) { run_whole(body); }, kernel.body);
  }
  void gemm(const Gemm& g) override {
    cblas_sgemm(CblasColMajor, g.transpose_a ? CblasTrans : CblasNoTrans,
                g.transpose_b ? CblasTrans : CblasNoTrans, blas_int(g.m), blas_int(g.n), blas_int(g.k), 1,
                g.a, blas_int(g.lda), g.b, blas_int(g.ldb), g.beta, g.c, blas_int(g.ldc));
  }
  void read(void* host, const std::byte* memory, std::int64_t bytes) override {
    std::memcpy(host, memory, bytes);
  }
  void write(std::byte* memory, const void* host, std::int64_t bytes) override {
    std::memcpy(memory, host, bytes);
  }

 private:
  /// Each loop asks for the same few segments. Keeping some of them spares a short run its page faults.
  struct Spare {
    std::byte* memory = nullptr;
    std::int64_t bytes = 0;
  };
  static constexpr std::int64_t kMaxSpareBytes = 32 << 20;

  std::array<Spare, 8> spares_;
  std::size_t evictions_ = 0;
  std::int64_t capacity_ = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE) / 4 * 3;
  std::int64_t taken_ = 0;
  std::vector<std::byte> scratch_;
};

}  // namespace

std::shared_ptr<Device> cpu_device() { return std::make_shared<CpuDevice>(); }

}  // namespace leakloop::engine
