#pragma once

#include <optional>

#include "engine/core/context.h"

namespace leakloop::engine {

/// One block of device memory, or none for zero bytes.
class Storage final : public Object {
 public:
  Storage(Context& context, std::int64_t bytes)
      : Object(context),
        is_on_host_(context.allocates_on_host == true),
        is_inference_(context.autograd().is_inference) {
    if (bytes > 0 && !is_on_host_) block_ = context.allocator().allocate(bytes);
  }
  ~Storage() override {
    if (block_) context().allocator().free(*block_);
  }

  std::string_view kind() const override { return "storage"; }
  std::byte* data() const { return block_ ? (*block_)->contents() : nullptr; }
  std::int64_t bytes() const { return block_ ? (*block_)->requested : 0; }
  bool is_on_host() const { return is_on_host_; }
  bool is_inference() const { return is_inference_; }

 private:
  bool is_on_host_;
  bool is_inference_;
  std::optional<CachingAllocator::Handle> block_;
};

/// Counts in-place changes. Made only when first shared: until then nobody could notice a change.
class VersionCounter {
 public:
  VersionCounter share() {
    if (!count_) count_ = std::make_shared<std::int64_t>(0);
    return *this;
  }
  std::int64_t value() const { return count_ ? *count_ : 0; }
  void bump() const {
    if (count_) ++*count_;
  }

 private:
  std::shared_ptr<std::int64_t> count_;
};

}  // namespace leakloop::engine
