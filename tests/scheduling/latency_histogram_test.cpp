#include "pipeline/engine/ledger/latency_histogram.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace framewire {
namespace {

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

}  // namespace
}  // namespace framewire
