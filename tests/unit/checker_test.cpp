// Checksums and marks on a GPU, against the host's, which are xxHash's own.
#include <gtest/gtest.h>

#include <random>

#include "pipeline/base/device/gpu.h"

namespace framewire {
namespace {

constexpr std::array<std::size_t, 9> kCheckedSizes{1,    7,    8,         4095,          4096,
                                                   4099, 4104, 33 * 4096, 2 * kMiB + 245};
/// More than one launch takes.
constexpr std::size_t kCheckedFrames = 70;

/// With `mixed`, they have each of the sizes up to `size` in turn.
std::vector<CheckedFrame> frames_at(std::byte* first, std::size_t size, std::size_t stride, std::size_t count,
                                    bool mixed = false) {
  std::vector<CheckedFrame> frames(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t own = mixed ? std::min(size, kCheckedSizes.at(i % kCheckedSizes.size())) : size;
    frames[i] = {first + i * stride, own, 0x0123456789abcdef * (i + 1)};
  }
  return frames;
}

std::vector<std::byte> noise_of(std::size_t size) {
  std::mt19937 random(size);
  std::vector<std::byte> bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

TEST(FrameChecker, MarksShowAnyBlockAndAnyTailThatWasNotWritten) {
  const auto checker = make_host_checker();
  for (const std::size_t size : kCheckedSizes) {
    for (const std::size_t written :
         {std::size_t{0}, size / 2, size - std::min<std::size_t>(size, 8), size}) {
      std::vector<std::byte> bytes(size);
      std::vector frames = frames_at(bytes.data(), size, size, 1);
      checker->set_marks(frames);
      std::ranges::copy(noise_of(written), bytes.begin());
      checker->count_marks(frames);
      EXPECT_EQ(frames[0].word > 0, written + 8 <= size) << written << " of " << size;
    }
  }
}

TEST(FrameChecker, FramesOfOneCallAreEachSummedAtTheirOwnLength) {
  const std::size_t size = kCheckedSizes.back();
  std::vector<std::byte> bytes = noise_of(size + kCheckedSizes.size());
  std::vector frames = frames_at(bytes.data(), size, 1, kCheckedSizes.size(), /*mixed=*/true);
  make_host_checker()->checksum(ChecksumKind::xxh3, frames);
  for (const CheckedFrame& frame : frames)
    EXPECT_EQ(frame.word, checksum_of_part(ChecksumKind::xxh3, {frame.bytes, frame.size}, 0)) << frame.size;
}

TEST(FrameChecker, GpuAgreesWithTheHost) {
  if (count_gpus().count == 0) GTEST_SKIP() << count_gpus().reason;
  const auto gpu = open_gpu(0);
  const auto ours = gpu->make_checker();
  const auto hosts = make_host_checker();
  for (const std::size_t size : kCheckedSizes) {
    for (const std::size_t stride : {round_up(size, 256), size + 1}) {
      const std::size_t count = size > kMiB ? kCheckedSizes.size() : kCheckedFrames;
      std::vector<std::byte> bytes = noise_of(stride * count);
      const Buffer buffer = gpu->allocate(bytes.size(), Memory::gpu, false);
      gpu->copy_now(buffer.data(), bytes.data(), bytes.size());
      const auto expect_alike = [&](const auto& check) {
        for (const bool mixed : {false, true}) {
          std::vector on_gpu = frames_at(buffer.data(), size, stride, count, mixed);
          std::vector on_host = frames_at(bytes.data(), size, stride, count, mixed);
          check(*ours, on_gpu);
          check(*hosts, on_host);
          EXPECT_TRUE(std::ranges::equal(on_gpu, on_host, {}, &CheckedFrame::word, &CheckedFrame::word))
              << size << " " << stride << " " << mixed;
        }
      };
      expect_alike(
          [&](FrameChecker& checker, auto& frames) { checker.checksum(ChecksumKind::xxh64, frames); });
      expect_alike([&](FrameChecker& checker, auto& frames) { checker.count_marks(frames); });
      expect_alike([&](FrameChecker& checker, auto& frames) { checker.set_marks(frames); });
      expect_alike([&](FrameChecker& checker, auto& frames) { checker.count_marks(frames); });
      expect_alike(
          [&](FrameChecker& checker, auto& frames) { checker.checksum(ChecksumKind::xxh3, frames); });
    }
  }
}

}  // namespace
}  // namespace framewire
