#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include "engine/memory/caching_allocator.h"
#include "properties/targets/allocator_audit.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

using engine::CachingAllocator;

constexpr std::int64_t kMiB = 1 << 20;

struct Allocator : testing::Test {
  std::shared_ptr<engine::Device> device = engine::meta_device();
  CachingAllocator allocator{*device};
};

TEST_F(Allocator, RoundsBlocksAndSegmentsAsPyTorchDoes) {
  const std::vector<std::array<std::int64_t, 3>> table{
      {1, 512, 2 * kMiB},
      {513, 1024, 2 * kMiB},
      {kMiB, kMiB, 2 * kMiB},
      {kMiB + 1, kMiB + 512, 20 * kMiB},
      {10 * kMiB, 10 * kMiB, 10 * kMiB},
      {11 * kMiB, 12 * kMiB, 12 * kMiB},  // 1 MiB is not split off
      {11 * kMiB - 512, 11 * kMiB - 512, 12 * kMiB}};
  for (const auto& [request, block, segment] : table) {
    const auto handle = allocator.allocate(request);
    EXPECT_EQ(allocator.stats().requested.current, request);
    EXPECT_EQ(allocator.stats().allocated.current, block);
    EXPECT_EQ(allocator.stats().reserved.current, segment);
    allocator.free(handle);
    allocator.empty_cache();
  }
  EXPECT_EQ(allocator.stats().reserved.current, 0);
}

TEST_F(Allocator, ReleasesFreeSegmentsAndRetriesWhenOutOfMemory) {
  allocator.set_capacity(30 * kMiB);
  allocator.free(allocator.allocate(12 * kMiB));
  allocator.allocate(24 * kMiB);
  EXPECT_EQ(allocator.stats().reserved.current, 24 * kMiB);
  EXPECT_THROW(allocator.allocate(12 * kMiB), engine::OutOfMemory);
  EXPECT_EQ(allocator.stats().blocks, 1);
}

/// Knows only the blocks in use. Free blocks are the gaps between them, so there is nothing to merge.
class SimpleAllocator {
 public:
  using Place = std::pair<int, std::int64_t>;  // the segment's age, and the offset

  Place allocate(std::int64_t bytes) {
    const std::int64_t size = (bytes + 511) / 512 * 512;
    const bool small = size <= kMiB;
    std::set<std::pair<std::int64_t, Place>> gaps;
    for (const auto& [age, segment] : segments_) {
      std::int64_t end = 0;
      for (const auto& [offset, length] : segment.used) {
        if (segment.small == small && offset - end >= size) gaps.insert({offset - end, {age, end}});
        end = offset + length;
      }
    }
    if (gaps.empty()) {
      std::int64_t total = size < 10 * kMiB ? 20 * kMiB : (size + 2 * kMiB - 1) / (2 * kMiB) * 2 * kMiB;
      if (small) total = 2 * kMiB;
      segments_[next_age_] = {small, {{total, 0}}};  // an empty block marks the end
      gaps.insert({total, {next_age_++, 0}});
    }
    const auto [room, place] = *gaps.begin();
    segments_[place.first].used[place.second] = small || room - size > kMiB ? size : room;
    return place;
  }
  void free(const Place& place) { segments_[place.first].used.erase(place.second); }
  void empty_cache() {
    std::erase_if(segments_, [](const auto& entry) { return entry.second.used.size() == 1; });
  }
  std::size_t segment_count() const { return segments_.size(); }

 private:
  struct Segment {
    bool small = false;
    std::map<std::int64_t, std::int64_t> used;
  };
  std::map<int, Segment> segments_;
  int next_age_ = 0;
};

bool follows_the_simple_model(engine::Defects defects) {
  const auto property = [&](const std::vector<std::pair<std::uint8_t, std::uint32_t>>& commands) {
    const auto device = engine::meta_device();
    CachingAllocator allocator(*device, defects);
    SimpleAllocator model;
    std::vector<std::pair<CachingAllocator::Handle, SimpleAllocator::Place>> live;
    for (const auto& [action, number] : commands) {
      if (action % 8 < 4) {
        const std::int64_t around =
            std::array<std::int64_t, 6>{512, 300'000, kMiB, 4 * kMiB, 10 * kMiB, 19 * kMiB}[number % 6];
        const std::int64_t bytes = around + (std::int64_t{number / 6 % 5} - 2) * 255;
        const auto& [block, place] = live.emplace_back(allocator.allocate(bytes), model.allocate(bytes));
        RC_ASSERT(block->segment->age == place.first && block->offset == place.second);
      } else if (action % 8 == 7 || live.empty()) {
        allocator.empty_cache();
        model.empty_cache();
      } else {
        std::swap(live[number % live.size()], live.back());
        allocator.free(live.back().first);
        model.free(live.back().second);
        live.pop_back();
      }
      RC_ASSERT(allocator.segments().size() == model.segment_count());
      RC_ASSERT(!audit(state_of(allocator)));
    }
  };
  rc::detail::TestListenerAdapter quiet;
  return rc::detail::checkTestable(property, rc::detail::TestMetadata(),
                                   rc::detail::TestParams{.seed = 1, .maxSuccess = 300}, quiet)
      .is<rc::detail::SuccessResult>();
}

TEST(AllocatorModel, AgreesOnEveryPlacement) { EXPECT_TRUE(follows_the_simple_model({})); }

TEST(AllocatorModel, DisagreesWithABrokenAllocator) {
  for (const auto defect : {engine::Defect::NoCoalesce, engine::Defect::CacheNeverReused}) {
    engine::Defects defects;
    defects.add(defect);
    EXPECT_FALSE(follows_the_simple_model(defects));
  }
}

}  // namespace
}  // namespace leakloop::tests
