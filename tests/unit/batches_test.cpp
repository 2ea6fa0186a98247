#include "pipeline/engine/plan/batches.h"

#include <gtest/gtest.h>

#include <fstream>

#include "apps/sample_jobs/files.h"
#include "config/loader/load_config.h"
#include "pipeline/engine/plan/planner.h"
#include "stages/builtin_steps.h"

namespace framewire {
namespace {

/// Plans for a GPU, which planning does not need to open.
class RoomForBatches : public testing::Test {
 protected:
  RoomForBatches() {
    std::ofstream(folder_ / "dark.raw").close();
    std::filesystem::resize_file(folder_ / "dark.raw", frames_.bytes());
  }

  Plan plan(const std::string& source, const std::string& last, FreeMemory free = {}) {
    const std::string text =
        "pipeline: [" + source +
        ", {type: correct, dark: {path: dark.raw, shape: [4096, 4096], dtype: u16}}, {type: bin}, " + last +
        "]";
    return make_plan(parse_config(text, folder_ / "c.yaml", registry_), {frames_}, true, nullptr, free);
  }

  static std::uint32_t most_frames(const Plan& made) {
    return batching_of(made, made.segments.front()).most_frames;
  }

 private:
  const FrameFormat frames_{{4096, 4096}, DType::u16};
  TemporaryFolder folder_;
  Registry registry_ = builtin_steps();
};

constexpr const char* kGenerate = "{type: generate, shape: [4096, 4096], memory: gpu}";
constexpr const char* kStats = "{type: stats}";

TEST_F(RoomForBatches, IsMadeOnlyWhereTheKernelCanBeTheLimit) {
  EXPECT_EQ(most_frames(plan(kGenerate, kStats)), 8U);
  EXPECT_EQ(plan(kGenerate, "{type: write, path: out.npy}").lanes, 4U);
  EXPECT_EQ(plan("{type: generate, shape: [4096, 4096], memory: host}", kStats).lanes, 4U);
  EXPECT_EQ(plan("{type: receive, listen: 'shm://a'}", kStats).slots, 8U);
  EXPECT_EQ(most_frames(plan("{type: receive, listen: 'shm://a', slots: 24}", kStats)), 8U);
}

TEST_F(RoomForBatches, NeverCostsASmallGpuItsStream) {
  for (std::size_t free = 400 * kMiB; free < 6 * kGiB; free += free / 4) {
    EXPECT_NO_THROW(check_fit(plan(kGenerate, kStats, {.gpu_bytes = free}), SIZE_MAX, free)) << free;
  }
  const std::size_t free = 3400 * kMiB;
  EXPECT_NO_THROW(check_fit(
      plan("{type: receive, listen: 'shm://a', slots: 100}", kStats, {.gpu_bytes = free}), SIZE_MAX, free));
}

}  // namespace
}  // namespace framewire
