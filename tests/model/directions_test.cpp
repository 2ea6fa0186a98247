// Host or GPU memory at either end, by every data path: on a real GPU if there is one, and on the fake.
#include <fmt/core.h>

#include "apps/sample_jobs/imaging_job.h"
#include "tests/model/model_fixture.h"

namespace framewire::model {
namespace {

enum class Route { dmabuf, peermem, staged };

struct Direction {
  bool real_gpu;
  bool from_gpu;
  bool to_gpu;
  Route route;
  std::uint64_t frame_bytes;
};

std::string path_at(bool on_gpu, Route route) {
  if (!on_gpu) return "host";
  if (route == Route::staged) return "staged";
  return route == Route::dmabuf ? "gpudirect-dmabuf" : "gpudirect-peermem";
}

void PrintTo(const Direction& direction, std::ostream* out) {
  constexpr std::array kRoutes{"_dmabuf", "_peermem", "_staged"};
  const bool any_gpu = direction.from_gpu || direction.to_gpu;
  *out << fmt::format("{}_to_{}{}_{}", direction.from_gpu ? "gpu" : "host", direction.to_gpu ? "gpu" : "host",
                      any_gpu ? kRoutes.at(static_cast<std::size_t>(direction.route)) : "",
                      direction.frame_bytes);
}

std::vector<Direction> all_directions(bool real_gpu, std::initializer_list<std::uint64_t> sizes) {
  std::vector<Direction> directions;
  for (const std::uint64_t bytes : sizes) {
    directions.push_back({real_gpu, false, false, Route::dmabuf, bytes});
    for (const Route route : {Route::dmabuf, Route::peermem, Route::staged}) {
      directions.push_back({real_gpu, false, true, route, bytes});
      directions.push_back({real_gpu, true, false, route, bytes});
      directions.push_back({real_gpu, true, true, route, bytes});
    }
  }
  return directions;
}

std::optional<std::string> why_no_dmabuf(Gpu& gpu) try {
  gpu.export_dmabuf(gpu.allocate(kMiB, Memory::gpu, false));
  return std::nullopt;
} catch (const RunError& error) {
  return error.what();
}

class Directions : public ModelTest, public testing::WithParamInterface<Direction> {
 protected:
  End end(bool on_gpu) {
    if (!on_gpu) return {};
    return {attach_by_copies(GetParam().real_gpu ? open_gpu(0) : std::make_unique<FakeGpu>()),
            GetParam().route == Route::staged ? "off" : "require"};
  }
};

TEST_P(Directions, CarryEveryByte) {
  const auto [real_gpu, from_gpu, to_gpu, route, frame_bytes] = GetParam();
  if (real_gpu && count_gpus().count == 0) GTEST_SKIP() << count_gpus().reason;
  // Enough for both rings to wrap.
  const Transfer transfer{end(from_gpu), end(to_gpu), {{frame_bytes}}, 8};
  if (Gpu* gpu = from_gpu ? transfer.sender.gpu : transfer.receiver.gpu;
      gpu != nullptr && route == Route::dmabuf) {
    if (const auto reason = why_no_dmabuf(*gpu)) GTEST_SKIP() << *reason;
  }
  nic.set({.dmabuf_error = route == Route::peermem ? EOPNOTSUPP : 0});

  const auto [sender, receiver] = deliver(transfer);
  EXPECT_EQ(sender.data_path, path_at(from_gpu, route)) << sender.fallbacks;
  EXPECT_EQ(receiver.data_path, path_at(to_gpu, route)) << receiver.fallbacks;
  const std::uint64_t payload = transfer.frames * frame_bytes;
  EXPECT_EQ(nic.counters().bytes_from_gpu >= payload, from_gpu && route != Route::staged);
  EXPECT_EQ(nic.counters().bytes_to_gpu >= payload, to_gpu && route != Route::staged);
}

INSTANTIATE_TEST_SUITE_P(FakeGpu, Directions, testing::ValuesIn(all_directions(false, {16, 3'000'017})),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(RealGpu, Directions,
                         testing::ValuesIn(all_directions(true, {16, 3'000'017, 32 * kMiB})),
                         testing::PrintToStringParamName());

class Imaging : public ModelTest {
 protected:
  static constexpr std::uint64_t kFrames = 40;

  /// Receives into correct, bin and stats, and checks the results against the reference.
  static EndResult process(Gpu* gpu, const char* dispatch) {
    Transfer transfer{{}, {gpu}, {{256, 512}, DType::u16}, kFrames};
    const ImagingJob job(transfer.pattern());
    transfer.steps = ImagingJob::steps();
    transfer.dispatch = dispatch;
    transfer.file = job.folder() / "receiver.yaml";
    EndResult receiver = deliver(transfer).receiver;
    EXPECT_LE(job.verify(kFrames), 1e-5);
    return receiver;
  }
};

TEST_F(Imaging, MatchesTheReferenceOnTheCpu) { EXPECT_EQ(process(nullptr, "auto").data_path, "host"); }

TEST_F(Imaging, MatchesTheReferenceBehindADoorbellOnARealGpu) {
  if (count_gpus().count == 0) GTEST_SKIP() << count_gpus().reason;
  const EndResult receiver = process(attach_by_copies(open_gpu(0)), "doorbell");
  EXPECT_TRUE(mentions(receiver.data_path, {"gpudirect-"})) << receiver.fallbacks;
  // As under a profiler.
  if (mentions(receiver.fallbacks, {"doorbell -> poll"})) GTEST_SKIP() << receiver.fallbacks;
  EXPECT_EQ(receiver.dispatch.mode, "doorbell");
  EXPECT_EQ(receiver.dispatch.doorbells + receiver.dispatch.late_doorbells, kFrames);
}

}  // namespace
}  // namespace framewire::model
