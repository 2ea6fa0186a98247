#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>
#include <thread>

#include "framewire/dtype.h"
#include "pipeline/base/core/error.h"
#include "pipeline/base/core/mailbox.h"
#include "pipeline/base/core/range_set.h"
#include "pipeline/engine/ledger/latency_histogram.h"
#include "pipeline/transport/link/address.h"

namespace framewire {
namespace {

TEST(RangeSet, AgreesWithAPlainSet) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    RangeSet ranges;
    std::set<std::uint64_t> plain;
    for (int i = 0; i < 30; ++i) {
      const Range range{random() % 200, random() % 8};
      ASSERT_EQ(ranges.overlaps(range), plain.lower_bound(range.first) != plain.lower_bound(range.end()));
      ranges.insert(range);
      for (std::uint64_t value = range.first; value < range.end(); ++value) plain.insert(value);
    }
    for (const Range& range : ranges.take(100)) {
      EXPECT_FALSE(plain.contains(range.end())) << "neighbours were not merged";
      for (std::uint64_t value = range.first; value < range.end(); ++value) ASSERT_EQ(plain.erase(value), 1U);
    }
    EXPECT_TRUE(plain.empty());
  }
}

TEST(Mailbox, LosesNoItemOrWakeUpAndKeepsEachThreadsOrder) {
  constexpr int kEach = 20000;
  Waker waker;
  Mailbox<std::pair<int, int>> mailbox(waker);
  const auto post = [&](int thread) {
    for (int i = 0; i < kEach; ++i) mailbox.post({thread, i});
  };
  const std::jthread first(post, 0);
  const std::jthread second(post, 1);
  std::array<int, 2> next{};
  while (next != std::array{kEach, kEach}) {
    if (!mailbox.drain([&](auto item) { EXPECT_EQ(item.second, next.at(item.first)++); })) waker.sleep();
  }
}

TEST(Mailbox, KeepsNothingThatItHasHandedOver) {
  Waker waker;
  Mailbox<std::shared_ptr<int>> mailbox(waker);
  const auto item = std::make_shared<int>();
  mailbox.post(item);
  EXPECT_TRUE(mailbox.drain([](const auto& /*ignored*/) {}));
  EXPECT_EQ(item.use_count(), 1);
}

TEST(LatencyHistogram, IsWithinOnePercentOfTheSortedSamples) {
  std::mt19937 random(2);
  std::lognormal_distribution<double> nanoseconds(11, 2);
  std::vector<std::int64_t> samples(10000);
  LatencyHistogram histogram;
  for (auto& sample : samples)
    histogram.add(std::chrono::nanoseconds(sample = std::llround(nanoseconds(random))));
  std::ranges::sort(samples);
  EXPECT_NEAR(histogram.percentile_us(0.5) * 1e3 / samples[4999], 1, 0.01);
  EXPECT_NEAR(histogram.percentile_us(0.99) * 1e3 / samples[9899], 1, 0.01);
  EXPECT_DOUBLE_EQ(histogram.max_us(), samples.back() / 1e3);
}

TEST(DType, TakesOurSpellingsAndNumPys) {
  EXPECT_EQ(parse_dtype("UINT16"), DType::u16);
  EXPECT_EQ(parse_dtype("<u2"), DType::u16);
  EXPECT_EQ(parse_dtype("f4"), DType::f32);
  EXPECT_EQ(parse_dtype("complex128"), DType::cf64);
  EXPECT_EQ(parse_dtype("u8"), DType::u8);
  EXPECT_EQ(parse_dtype("<u8"), DType::u64);
  EXPECT_EQ(parse_dtype(">u2"), std::nullopt);
}

TEST(Address, RoundTrips) {
  for (const char* text : {"rdma://127.0.0.1:7471", "tcp://[::1]:1", "shm://a b", "localhost:65535"}) {
    EXPECT_EQ(to_string(Address::parse(text)), text);
  }
  for (const char* text :
       {"", "tcp://host", "tcp://:1", "host:0", "host:65536", "::1:5", "shm://", "udp://host:1"}) {
    EXPECT_THROW(Address::parse(text), InputError) << text;
  }
}

}  // namespace
}  // namespace framewire
