#pragma once

#include "engine/core/context.h"
#include "properties/targets/metered_device.h"
#include "properties/targets/target.h"

namespace leakloop {

AllocatorState state_of(const engine::CachingAllocator& allocator,
                        AllocatorState::Occasion occasion = AllocatorState::Occasion::Routine,
                        std::int64_t request = 0);

/// Copies into a trace what the plan wants to know of the allocator, for as long as that stays cheap.
class AllocatorAudit {
 public:
  /// `now` says where the loop is.
  AllocatorAudit(engine::Context& context, const MeteredDevice& device, const loop::Stamp& now,
                 const Plan& plan, Trace& trace);
  AllocatorAudit(const AllocatorAudit&) = delete;
  AllocatorAudit& operator=(const AllocatorAudit&) = delete;
  ~AllocatorAudit() { context_.allocator().observe({}); }

  void take(AllocatorState::Occasion occasion = AllocatorState::Occasion::Routine, std::int64_t request = 0);
  /// Before the variables are dropped.
  void finish();

 private:
  using Event = engine::CachingAllocator::Event;

  void audit(const Event& event);
  void record(const Event& event, int line);
  void note_situation();

  engine::Context& context_;
  const MeteredDevice& device_;
  Trace& trace_;
  bool records_;
  std::int64_t allowance_ = 0;  ///< of blocks to copy
  std::int64_t op_ = -1;
  unsigned earlier_in_op_ = 0;
};

}  // namespace leakloop
