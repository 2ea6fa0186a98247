#include "stages/formats/write_route.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <fstream>
#include <random>

#include "apps/sample_jobs/files.h"
#include "stages/formats/output_file.h"

namespace framewire {
namespace {

/// A made-up host. Rates are in GB/s.
struct WritingHost {
  double offered = 0;
  double into_cache = 3;
  double disk = 0;
  double cache_gb = 1e9;

  /// Writes frames of 32 MiB, and returns the share of them that went by direct I/O.
  double write(WriteRoute& route, int frames) {
    constexpr double kFrameGb = 32.0 * kMiB / 1e9;
    int direct = 0;
    for (int i = 0; i < frames; ++i) {
      direct += route.is_direct() ? 1 : 0;
      const double cached = backlog_gb < cache_gb ? into_cache : 0.8 * disk;
      const double busy = kFrameGb / (route.is_direct() ? disk : cached);
      const double period = std::max(busy, kFrameGb / offered);
      if (!route.is_direct())
        backlog_gb = std::max(std::min(backlog_gb + kFrameGb - period * disk, cache_gb), 0.0);
      if (cached != into_cache) backlog_gb = cache_gb;
      route.note(32 * kMiB, now, now + from_seconds(busy), static_cast<std::uint64_t>(backlog_gb * 1e9));
      now += from_seconds(period);
    }
    return static_cast<double>(direct) / frames;
  }

  double backlog_gb = 0;
  TimePoint now{};
};

TEST(WriteRoute, GoesDirectToADiskThatIsFasterThanTheCopy) {
  WriteRoute route;
  WritingHost host{.offered = 4, .disk = 12};
  EXPECT_GT(host.write(route, 1000), 0.99);
  host.offered = 1;
  EXPECT_LT(host.write(route, 1000), 0.02);
}

TEST(WriteRoute, LeavesABurstToTheCacheUntilThatIsFull) {
  WriteRoute route;
  WritingHost host{.offered = 3, .disk = 1, .cache_gb = 30};
  EXPECT_EQ(host.write(route, 1000), 0);
  EXPECT_GT(host.write(route, 4000), 0.85);
}

TEST(WriteRoute, SeldomTriesWhatHasLost) {
  WriteRoute route;
  WritingHost host{.offered = 2, .disk = 2.2};
  const double share = host.write(route, 10'000);
  EXPECT_GT(share, 0);
  EXPECT_LT(share, 0.005);
}

TEST(WriteRoute, NeverTriesForASlowStreamOrOnceRuledOut) {
  WriteRoute route;
  EXPECT_EQ((WritingHost{.offered = 1, .disk = 12}.write(route, 1000)), 0);
  route.rule_out_direct();
  EXPECT_EQ((WritingHost{.offered = 9, .disk = 12}.write(route, 1000)), 0);
}

std::size_t cached_bytes_of(const std::filesystem::path& path) {
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::size_t size = file_size(path);
  void* mapped = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  std::vector<unsigned char> pages(size / 4096 + 1);
  EXPECT_EQ(::mincore(mapped, size, pages.data()), 0);
  ::munmap(mapped, size);
  return 4096 * static_cast<std::size_t>(std::ranges::count_if(pages, [](auto page) { return page & 1; }));
}

TEST(OutputFile, DirectWritesOfAnyAddressAndLengthPassTheCacheBy) {
  const TemporaryFolder folder;
  std::mt19937 random(1);
  std::vector<std::byte> noise(4 * kMiB);
  for (std::byte& one : noise) one = static_cast<std::byte>(random());
  OutputFile file(folder / "frames", false);
  // As if the cache had been very slow.
  file.route().note(WriteRoute::kRoundBytes, Clock::now() - std::chrono::hours(1), Clock::now(), 0);
  std::vector<std::pair<std::uint64_t, std::span<const std::byte>>> written;
  for (int i = 0; i < 5; ++i) {
    const auto frame = std::span(noise).subspan(random() % kMiB, 2 * kMiB + random() % kMiB);
    written.emplace_back(file.append_anywhere(frame), frame);
    written.emplace_back(file.size(), frame.first(77));
    file.append(frame.first(77));
    file.flush();
    file.checkpoint();
  }
  const std::uint64_t kept = file.size();
  file.append_anywhere(noise);
  const bool was_direct = file.route().is_direct();
  file.close();
  const std::size_t cached = cached_bytes_of(file.path());

  ASSERT_EQ(file_size(file.path()), kept);
  std::vector<std::byte> found(kept);
  std::ifstream(file.path(), std::ios::binary).read(reinterpret_cast<char*>(found.data()), std::ssize(found));
  for (const auto& [offset, bytes] : written)
    EXPECT_TRUE(std::ranges::equal(std::span(found).subspan(offset, bytes.size()), bytes)) << offset;
  struct statfs facts{};
  ASSERT_EQ(::statfs(folder.path().c_str(), &facts), 0);
  if (!was_direct || (facts.f_type != EXT4_SUPER_MAGIC && facts.f_type != XFS_SUPER_MAGIC))
    GTEST_SKIP() << "the bytes are right, but this file system may have no direct I/O";
  EXPECT_LT(cached, kept / 10);
}

}  // namespace
}  // namespace framewire
