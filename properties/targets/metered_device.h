#pragma once

#include "engine/devices/device.h"

namespace leakloop {

/// Passes everything on to a device, and counts what has been taken from it: a second opinion on the
/// allocator's books.
class MeteredDevice : public engine::Device {
 public:
  explicit MeteredDevice(std::shared_ptr<engine::Device> device) : device_(std::move(device)) {}

  std::int64_t taken() const { return taken_; }

  std::byte* allocate(std::int64_t bytes) override {
    std::byte* memory = device_->allocate(bytes);
    if (memory != nullptr) taken_ += bytes;
    return memory;
  }
  void release(std::byte* memory, std::int64_t bytes) noexcept override {
    taken_ -= bytes;
    device_->release(memory, bytes);
  }

  std::string name() const override { return device_->name(); }
  bool computes() const override { return computes_; }
  std::int64_t threads() const override { return device_->threads(); }
  std::byte* isolate(std::int64_t bytes) override { return device_->isolate(bytes); }
  void release_isolated(std::byte* memory) noexcept override { device_->release_isolated(memory); }
  void set_accessible(std::byte* memory, std::int64_t bytes, bool accessible) noexcept override {
    device_->set_accessible(memory, bytes, accessible);
  }
  std::optional<std::int64_t> free_bytes() override { return device_->free_bytes(); }
  std::byte* scratch(std::int64_t bytes) override { return device_->scratch(bytes); }
  void launch(const engine::kernels::Kernel& kernel) override { device_->launch(kernel); }
  void gemm(const engine::Gemm& gemm) override { device_->gemm(gemm); }
  void gemm_batch(const engine::Gemm& first, const engine::Batch& batch) override {
    device_->gemm_batch(first, batch);
  }
  void read(void* host, const std::byte* memory, std::int64_t bytes) override {
    device_->read(host, memory, bytes);
  }
  void write(std::byte* memory, const void* host, std::int64_t bytes) override {
    device_->write(memory, host, bytes);
  }

 private:
  std::shared_ptr<engine::Device> device_;
  bool computes_ = device_->computes();
  std::int64_t taken_ = 0;
};

}  // namespace leakloop
