#include <gtest/gtest.h>

#include <random>
#include <set>
#include <thread>

#include "framewire/dtype.h"
#include "pipeline/base/core/mailbox.h"
#include "pipeline/base/core/range_set.h"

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

TEST(DType, TakesOurSpellingsAndNumPys) {
  EXPECT_EQ(parse_dtype("UINT16"), DType::u16);
  EXPECT_EQ(parse_dtype("<u2"), DType::u16);
  EXPECT_EQ(parse_dtype("f4"), DType::f32);
  EXPECT_EQ(parse_dtype("complex128"), DType::cf64);
  EXPECT_EQ(parse_dtype("u8"), DType::u8);
  EXPECT_EQ(parse_dtype("<u8"), DType::u64);
  EXPECT_EQ(parse_dtype(">u2"), std::nullopt);
}

}  // namespace
}  // namespace framewire
