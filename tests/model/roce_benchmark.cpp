// What the checks of `roce` cost on a real GPU. It is a benchmark, so it runs only when asked for:
//
//   model_tests --gtest_also_run_disabled_tests --gtest_filter='RoceBenchmark.*'
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "tests/model/roce_fixture.h"

namespace framewire::model {
namespace {

/// As fast as PCIe, since it takes the sender's bytes from pinned memory as they are.
class PinnedDma final : public PciePeer {
 public:
  explicit PinnedDma(Gpu& gpu) : stream_(gpu.make_stream()) {}

  void dma_write(std::byte* address, std::span<const std::byte> bytes) override {
    stream_->copy(address, bytes.data(), bytes.size());
    stream_->synchronize();
  }
  void dma_read(const std::byte* address, std::span<std::byte> bytes) override {
    stream_->copy(bytes.data(), address, bytes.size());
    stream_->synchronize();
  }
  void land_writes() override {}
  std::optional<std::size_t> bar1_room() const override { return std::nullopt; }

 private:
  std::unique_ptr<Stream> stream_;
};

class RoceBenchmark : public RoceTest {
 protected:
  static constexpr std::size_t kFrameBytes = std::size_t{4096} * 4096 * 2;
  static constexpr std::uint32_t kDistinct = 5;
  static constexpr std::uint32_t kFrames = 2000;

  struct Figures {
    double frames_per_s = 0;
    double busy_us = 0;
  };

  void draw(const Ring& frames) {
    for (std::uint32_t slot = 0; slot < kDistinct; ++slot) {
      std::ranges::copy(noise_frame(slot, kFrameBytes), frames.slot(slot));
      const auto crc =
          static_cast<std::uint32_t>(crc32_z(0, reinterpret_cast<Bytef*>(frames.slot(slot)), kFrameBytes));
      std::memcpy(frames.slot(slot) + kFrameBytes + 4, &crc, sizeof crc);
    }
  }

  /// On UC, so that the sender never waits. Only frames that came out whole count.
  Figures measure(const Ring& frames, const char* check) {
    start(fmt::format("slots: 8, frames: {}, timeout: 1, gpudirect: require, check: {}, {}", kFrames, check,
                      trailer_of(std::string(Firmware::kCount) + Firmware::kCrc)));
    const TimePoint began = Clock::now();
    for (std::uint32_t count = 0; count < kFrames; ++count) {
      std::byte* frame = frames.slot(count % kDistinct);
      std::memcpy(frame + kFrameBytes, &count, sizeof count);
      firmware->transmit(
          {.payload = {frame, frames.frame_bytes()},
           .address = node->target("base") + count % node->target("slots") * node->target("stride"),
           .rkey = static_cast<std::uint32_t>(node->target("rkey")),
           .immediate = count});
    }
    const double seconds = to_seconds(Clock::now() - began);
    const Report& report = node->finish();
    EXPECT_EQ(report.outcome.status, Status::ok) << report.outcome.failure.message;
    const Figures figures{static_cast<double>(report.frames.completed()) / seconds,
                          report.steps.front().busy_s * 1e6 / kFrames};
    fmt::print(
        "check: {:5}  {:6.0f} frames/s  {:5.1f} GB/s  {} dropped  {:5.1f} us a frame to copy and check\n",
        check, figures.frames_per_s, figures.frames_per_s * kFrameBytes / 1e9, report.frames.dropped(),
        figures.busy_us);
    node.reset();
    return figures;
  }
};

TEST_F(RoceBenchmark, DISABLED_ChecksAgainstNone) {
  if (count_gpus().count == 0) GTEST_SKIP() << count_gpus().reason;
  const std::unique_ptr<Gpu> gpu = open_gpu(0);
  PinnedDma dma(*gpu);
  AttachedGpu attached(nic, *gpu, dma);
  setup = {.frame_bytes = kFrameBytes, .gpu = &attached, .keeps_frames = false};
  const Ring frames = gpu->allocate_ring(kFrameBytes + Firmware::kTrailerBytes, kDistinct, Memory::pinned);
  draw(frames);
  fmt::print("{}, fed by the NIC model: 4096 x 4096 u16\n", gpu->properties().model);
  std::map<std::string, std::vector<double>> ratios;
  for (int round = 0; round < 3; ++round) {
    const Figures none = measure(frames, "none");
    for (const char* check : {"crc", "marks"})
      ratios[check].push_back(measure(frames, check).frames_per_s / none.frames_per_s);
  }
  for (auto& [check, each] : ratios) {
    std::ranges::sort(each);
    fmt::print("{} over none: {:.3f} at the median, {:.3f} to {:.3f}; the target is 0.95\n", check, each[1],
               each[0], each[2]);
  }
}

}  // namespace
}  // namespace framewire::model
