// How frames are dealt to paths, in simulated time.
#include "pipeline/transport/link/bond/path_load.h"

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <set>
#include <vector>

namespace framewire {
namespace {

constexpr std::size_t kDealtFrameBytes = 1000;
constexpr std::uint64_t kDealtFrames = 4000;

/// Sends through a ring of `slots` that are freed in order, and returns the frames a second.
/// `seconds` is how long a path takes over a frame.
double rate_over(std::size_t count, std::uint64_t slots,
                 const std::function<double(std::size_t path, std::uint64_t frame)>& seconds) {
  std::vector<PathLoad> loads(count);
  std::vector<PathLoad*> paths;
  paths.reserve(count);
  for (PathLoad& load : loads) paths.push_back(&load);
  std::vector<TimePoint> free_at(count);
  std::multimap<TimePoint, std::pair<std::size_t, std::uint64_t>> landings;
  std::set<std::uint64_t> under_way;
  TimePoint now;
  for (std::uint64_t next = 0; next < kDealtFrames || !under_way.empty();) {
    if (next < kDealtFrames && (under_way.empty() || next < *under_way.begin() + slots)) {
      const std::size_t path = PathLoad::choose(paths, kDealtFrameBytes, now);
      loads[path].on_sent(next, kDealtFrameBytes, now);
      free_at[path] = std::max(free_at[path], now) + from_seconds(seconds(path, next));
      landings.emplace(free_at[path], std::pair(path, next));
      under_way.insert(next++);
      continue;
    }
    const auto landing = landings.extract(landings.begin());
    now = landing.key();
    loads[landing.mapped().first].on_landed(landing.mapped().second, now);
    under_way.erase(landing.mapped().second);
  }
  return kDealtFrames / to_seconds(now - TimePoint());
}

TEST(PathLoad, EqualPathsAddUp) {
  for (const std::size_t paths : {2, 3, 4})
    EXPECT_GT(rate_over(paths, 8, [](auto, auto) { return 1e-3; }), 990.0 * static_cast<double>(paths));
}

TEST(PathLoad, UnequalPathsAddUpInEitherOrder) {
  for (const std::size_t slow : {0, 1})
    EXPECT_GT(rate_over(2, 16, [&](std::size_t path, auto) { return path == slow ? 4e-3 : 1e-3; }),
              0.97 * 1250);
}

TEST(PathLoad, FarSlowerPathCostsLittle) {
  for (const std::size_t slow : {0, 1})
    EXPECT_GT(rate_over(2, 8, [&](std::size_t path, auto) { return path == slow ? 40e-3 : 1e-3; }), 900);
}

TEST(PathLoad, PathIsUsedAgainAfterAStall) {
  bool stalled = false;
  const auto seconds = [&](std::size_t path, std::uint64_t frame) {
    return path == 1 && frame > 100 && !std::exchange(stalled, true) ? 0.1 : 1e-3;
  };
  EXPECT_GT(rate_over(2, 8, seconds), 1700);
}

}  // namespace
}  // namespace framewire
