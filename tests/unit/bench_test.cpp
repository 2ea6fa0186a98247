#include <gmock/gmock.h>

#include "apps/bench/measure.h"
#include "apps/link_trials/ring_check.h"
#include "apps/link_trials/sampler.h"

namespace framewire {
namespace {

TEST(Sampler, LeavesOutTheWarmUp) {
  trials::Sampler sampler(1);
  TimePoint now;
  for (int frame = 0; frame < 5; ++frame)
    sampler.add(now += std::chrono::milliseconds(50), 1, std::chrono::seconds(1));
  while (!sampler.has_enough(now))
    sampler.add(now += std::chrono::milliseconds(2), 1, std::chrono::microseconds(7));
  const trials::Samples samples = sampler.samples();
  EXPECT_THAT(samples.frames_per_s,
              testing::AllOf(testing::SizeIs(8), testing::Each(testing::DoubleNear(500, 1e-6))));
  EXPECT_DOUBLE_EQ(samples.latency.max_us, 7);
}

TEST(Sampler, GivesTheMeanRateOfBurstsThatAreLongerThanAWindow) {
  trials::Sampler sampler(1);
  TimePoint now;
  for (int tick = 0; !sampler.has_enough(now); ++tick)
    sampler.add(now += std::chrono::milliseconds(50), tick % 8 == 7 ? 40 : 0);
  EXPECT_THAT(sampler.samples().frames_per_s, testing::AllOf(testing::Not(testing::IsEmpty()),
                                                             testing::Each(testing::DoubleNear(100, 1e-6))));
}

TEST(RingCheck, FindsOneWrongByteAndAMissingFrame) {
  const TestPattern pattern{.format = {{16, 64}, DType::u16}};
  const auto device = open_cpu();
  const Ring ring = device->allocate_ring(pattern.format.bytes(), 3, Memory::host);
  trials::RingCheck check(pattern, false);
  for (std::uint32_t id = 0; id < 10; ++id) {
    pattern.draw(id, ring.slot(id % 3));
    pattern.stamp(id, ring.slot(id % 3));
    check.note({id, 0, {id % 3, 0}});
  }
  EXPECT_EQ(check.compare(ring, *device), 3U);
  ring.slot(2)[2047] ^= std::byte{1};
  EXPECT_THAT([&] { check.compare(ring, *device); },
              testing::ThrowsMessage<RunError>(
                  testing::HasSubstr("frame 8 arrived with wrong bytes, from byte 2047")));
  check.note({11, 0, {0, 0}});
  EXPECT_THAT([&] { check.compare(ring, *device); },
              testing::ThrowsMessage<RunError>(testing::HasSubstr("missing")));
}

TEST(LimitingStage, IsTheOneThatTheOthersWaitFor) {
  const auto limit = [](double link, double ring_full, double steps, std::size_t bytes, double share) {
    return bench::limiting_stage({{"receive", true, link, ring_full},
                                  {"bin", false, steps},
                                  {"stats", false, steps},
                                  {"write", false, 0.1}},
                                 bytes, share);
  };
  EXPECT_EQ(limit(0.99, 0, 0.2, 32 * kMiB, 1), "the link");
  EXPECT_EQ(limit(0.4, 0.6, 0.97, 32 * kMiB, 0.4), "bin+stats");
  EXPECT_EQ(limit(0.85, 0.15, 0.2, 32 * kMiB, 0.85), "too few slots");
  EXPECT_EQ(limit(0.95, 0, 0.2, 4 * kKiB, 0.1), "the cost of each frame");
}

}  // namespace
}  // namespace framewire
