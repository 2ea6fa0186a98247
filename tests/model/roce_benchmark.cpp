// What the checks of `roce` cost on a real GPU. It is a benchmark, so it runs only when asked for:
//
//   model_tests --gtest_also_run_disabled_tests --gtest_filter='RoceBenchmark.*'
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "tests/model/roce_fixture.h"

namespace framewire::model {
namespace {

/// Takes the sender's bytes from where they are: pinned memory, or the GPU's.
class DirectDma final : public PciePeer {
 public:
  explicit DirectDma(Gpu& gpu) : stream_(gpu.make_stream()) {}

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
  static constexpr std::uint32_t kFrames = 1000;
  static constexpr std::size_t kRounds = 5;

  struct Feed {
    const char* name = "";
    const Ring& frames;
    /// A UC sender never waits, and an RC one goes as fast as it is let.
    const char* transport = "";
    double bytes_per_s = 1e15;
  };

  struct Runs {
    std::vector<double> frames_per_s;
    std::vector<double> over_none;
    std::vector<double> busy_us;
    std::uint64_t dropped = 0;
  };

  static double median_of(std::vector<double> values) {
    std::ranges::sort(values);
    return values[values.size() / 2];
  }

  /// Each is followed by its trailer.
  static void draw(const Ring& frames) {
    for (std::uint32_t slot = 0; slot < kDistinct; ++slot) {
      std::ranges::copy(noise_frame(slot, kFrameBytes), frames.slot(slot));
      const auto crc =
          static_cast<std::uint32_t>(crc32_z(0, reinterpret_cast<Bytef*>(frames.slot(slot)), kFrameBytes));
      std::memcpy(frames.slot(slot) + kFrameBytes + 4, &crc, sizeof crc);
    }
  }

  /// Only frames that come out whole count.
  void measure(const Feed& feed, const Ring& pinned, const char* check, Runs& runs) {
    start(fmt::format("transport: {}, slots: 8, frames: {}, timeout: 1, gpudirect: require, check: {}, {}",
                      feed.transport, kFrames, check,
                      trailer_of(std::string(Firmware::kCount) + Firmware::kCrc)));
    const auto rkey = static_cast<std::uint32_t>(node->target("rkey"));
    const Duration period = from_seconds(kFrameBytes / feed.bytes_per_s);
    const TimePoint began = Clock::now();
    for (std::uint32_t count = 0; count < kFrames; ++count) {
      const TimePoint next = Clock::now() + period;
      const std::uint64_t slot =
          node->target("base") + count % node->target("slots") * node->target("stride");
      std::byte* trailer = pinned.slot(count % kDistinct) + kFrameBytes;
      std::memcpy(trailer, &count, sizeof count);
      firmware->transmit({0, {feed.frames.slot(count % kDistinct), kFrameBytes}, slot, rkey});
      firmware->transmit({0, {trailer, Firmware::kTrailerBytes}, slot + kFrameBytes, rkey, count});
      while (Clock::now() < next) std::this_thread::yield();
    }
    const double seconds = to_seconds(Clock::now() - began);
    const Report& report = node->finish();
    EXPECT_EQ(report.outcome.status, Status::ok) << report.outcome.failure.message;
    runs.frames_per_s.push_back(static_cast<double>(report.frames.completed()) / seconds);
    runs.busy_us.push_back(report.steps.front().busy_s * 1e6 / kFrames);
    runs.dropped += report.frames.dropped();
    node.reset();
  }

  void compare(const Feed& feed, const Ring& pinned) {
    const std::array checks{"none", "crc", "marks"};
    std::map<std::string, Runs> runs;
    for (std::size_t round = 0; round < kRounds; ++round) {
      for (const char* check : checks) {
        measure(feed, pinned, check, runs[check]);
        runs[check].over_none.push_back(runs[check].frames_per_s.back() / runs["none"].frames_per_s.back());
      }
    }
    fmt::print("{}\n", feed.name);
    for (const char* check : checks) {
      const Runs& its = runs[check];
      fmt::print(
          "  check: {:5} {:6.1f} GB/s, {:.3f} of none ({:.3f} to {:.3f}), {} dropped, {:.0f} us a frame to "
          "copy and check\n",
          check, median_of(its.frames_per_s) * kFrameBytes / 1e9, median_of(its.over_none),
          std::ranges::min(its.over_none), std::ranges::max(its.over_none), its.dropped,
          median_of(its.busy_us));
    }
  }
};

TEST_F(RoceBenchmark, DISABLED_ChecksAgainstNone) {
  if (count_gpus().count == 0) GTEST_SKIP() << count_gpus().reason;
  const std::unique_ptr<Gpu> gpu = open_gpu(0);
  DirectDma dma(*gpu);
  AttachedGpu attached(nic, *gpu, dma);
  setup = {.frame_bytes = kFrameBytes, .gpu = &attached, .steps = "", .watched = false};
  const Ring pinned = gpu->allocate_ring(kFrameBytes + Firmware::kTrailerBytes, kDistinct, Memory::pinned);
  const Ring on_gpu = gpu->allocate_ring(kFrameBytes, kDistinct, Memory::gpu);
  draw(pinned);
  for (std::uint32_t slot = 0; slot < kDistinct; ++slot)
    gpu->copy_now(on_gpu.slot(slot), pinned.slot(slot), kFrameBytes);
  fmt::print("{}, fed by the NIC model with 4096 x 4096 u16: medians of {} runs\n", gpu->properties().model,
             kRounds);
  compare({"UC over PCIe, from pinned memory; the target is 0.95", pinned, "uc"}, pinned);
  compare({"UC at 400 Gbit/s, from GPU memory; the target is 0.95", on_gpu, "uc", 50e9}, pinned);
  compare({"RC with no limit, from GPU memory: faster than any NIC", on_gpu, "rc"}, pinned);
}

}  // namespace
}  // namespace framewire::model
