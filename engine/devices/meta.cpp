#include <bit>
#include <cstring>

#include "engine/devices/device.h"

namespace leakloop::engine {
namespace {

/// Hands out addresses and computes nothing. Every value reads as zero.
class MetaDevice final : public Device {
 public:
  std::string name() const override { return "meta"; }
  bool computes() const override { return false; }

  std::byte* allocate(std::int64_t bytes) override {
    if (bytes > kLastAddress - next_) return nullptr;
    auto* memory = std::bit_cast<std::byte*>(next_);
    next_ += bytes;
    ++segments_;
    return memory;
  }
  void release(std::byte* /*memory*/, std::int64_t /*bytes*/) noexcept override {
    if (--segments_ == 0) next_ = kFirstAddress;
  }

  std::byte* scratch(std::int64_t /*bytes*/) override { return nullptr; }
  void launch(const kernels::Kernel& /*kernel*/) override {}
  void gemm(const Gemm& /*gemm*/) override {}
  void read(void* host, const std::byte* /*memory*/, std::int64_t bytes) override {
    std::memset(host, 0, bytes);
  }
  void write(std::byte* /*memory*/, const void* /*host*/, std::int64_t /*bytes*/) override {}

 private:
  static constexpr std::int64_t kFirstAddress = std::int64_t{1} << 32;
  static constexpr std::int64_t kLastAddress = std::int64_t{1} << 62;

  std::int64_t next_ = kFirstAddress;
  std::int64_t segments_ = 0;
};

}  // namespace

std::shared_ptr<Device> meta_device() { return std::make_shared<MetaDevice>(); }

}  // namespace leakloop::engine
