// GPUs other than the one that most tests run on.
#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "apps/sample_jobs/files.h"
#include "config/loader/load_config.h"
#include "pipeline/base/device/gpu_code.h"
#include "pipeline/base/device/system_files.h"
#include "pipeline/engine/graph/host_reach.h"
#include "pipeline/engine/plan/planner.h"
#include "stages/builtin_steps.h"
#include "stages/kernel/nvrtc.h"

#if FRAMEWIRE_WITH_CUDA
#include "pipeline/base/device/cuda/cuda_host_memory.h"
#include "stages/kernel/loaded_kernel.h"
#endif

namespace framewire {
namespace {

TEST(MachineCode, ServesLaterGpusOfItsMajorVersionButNoTegra) {
  const char* package = "75-virtual 75-real 80-real 90-real 100-real 120-real";
  for (const int gpu : {75, 80, 86, 89, 90, 100, 103, 120, 121})
    EXPECT_TRUE(has_machine_code(package, gpu)) << gpu;
  for (const int gpu : {70, 87, 101, 110, 130}) EXPECT_FALSE(has_machine_code(package, gpu)) << gpu;
  EXPECT_TRUE(has_machine_code("80 87", 87));
  EXPECT_FALSE(has_machine_code("87", 89));
  EXPECT_FALSE(has_machine_code("86", 80));
  EXPECT_FALSE(has_machine_code("75-virtual", 75));
  EXPECT_FALSE(has_machine_code("100a-real", 103));
  EXPECT_TRUE(has_machine_code("native", 86));
}

class HostReach : public testing::Test {
 protected:
  Plan plan(const std::string& last) {
    const std::string text = "pipeline: [{type: receive, listen: 'shm://a'}, " + last + "]";
    return make_plan(parse_config(text, folder_ / "c.yaml", registry_), {frames_}, true, nullptr, {});
  }

  static std::uint64_t pace(const Plan& made, const GpuProperties& gpu) {
    std::uint64_t total = 0;
    for (const Plan::Operation& operation : made.operations) total += paced_copy_ns(made, operation, gpu);
    return total;
  }

  static void check(const Plan& made, const GpuProperties& gpu) {
    for (const Plan::Operation& operation : made.operations) check_host_reach(made, operation, gpu);
  }

 private:
  const FrameFormat frames_{{2000, 2000}, DType::u16};
  TemporaryFolder folder_;
  Registry registry_ = builtin_steps();
};

TEST_F(HostReach, AChunkLeavesInTheTimeThatAFrameTakesOnThisGpusLink) {
  const Plan made = plan("{type: stats}, {type: write, path: out.h5, compression: bslz4}");
  EXPECT_EQ(pace(made, {.pcie_bytes_per_ns = PcieLink{8, 16}.bytes_per_ns()}), 500'000U);
  EXPECT_EQ(pace(made, {.pcie_bytes_per_ns = PcieLink{64, 16}.bytes_per_ns()}), 62'500U);
  EXPECT_EQ(pace(made, {.coherent_with_host = true}), 0U);
}

TEST_F(HostReach, NoKernelIsGivenSharedMemoryThatIsElsewhereToIt) {
  const GpuProperties apart{.addresses_registered_memory = false};
  Plan made = plan("{type: stats}, {type: write, path: out.h5, compression: bslz4}");
  EXPECT_GT(pace(made, apart), 0U);
  EXPECT_NO_THROW(check(made, apart));
  for (Plan::Value& value : made.values) value.shareable = true;
  EXPECT_EQ(pace(made, apart), 0U);
  EXPECT_NO_THROW(check(made, {}));
  EXPECT_THAT([&] { check(made, apart); }, testing::ThrowsMessage<InputError>(testing::HasSubstr("tcp://")));
}

#if FRAMEWIRE_WITH_CUDA
const kernel::KernelSource add_one{
    "add.cu", "add",
    "__global__ void add(const unsigned* in, unsigned* out) { out[threadIdx.x] = in[threadIdx.x] + 1; }"};

TEST(KernelStep, CompilesToPtxForAGpuThatNvrtcDoesNotKnow) {
  if (const auto obstacle = kernel::why_no_compiler()) GTEST_SKIP() << *obstacle;
  EXPECT_THAT(kernel::compile(add_one, 90).code, testing::StartsWith("\177ELF"));
  EXPECT_THAT(kernel::compile(add_one, 99).code, testing::HasSubstr(".target sm_90\n"));
  EXPECT_THAT(kernel::compile(add_one, 990).code, testing::HasSubstr(".target sm_"));
  EXPECT_THROW(kernel::compile(add_one, 30), InputError);
}

class OnAnyGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (count_gpus().count == 0) GTEST_SKIP() << count_gpus().reason;
    gpu_ = open_gpu(0);
  }

  Gpu& gpu() { return *gpu_; }

 private:
  std::unique_ptr<Gpu> gpu_;
};

TEST_F(OnAnyGpu, EveryFileOfKernelsLoadsAndTheTestKernelIsRight) {
  int files = 0;
  compile_kernels(gpu(), [&] { return ++files < 0; });
  EXPECT_GT(files, 10);
  EXPECT_NO_THROW(run_test_kernel(gpu()));
}

TEST_F(OnAnyGpu, AKernelFromPtxReachesMemoryFromCudaAtTheHostsAddress) {
  if (const auto obstacle = kernel::why_no_compiler()) GTEST_SKIP() << *obstacle;
  constexpr unsigned kWords = 256;
  const Buffer in = allocate_from_cuda(0, kWords * sizeof(unsigned));
  const Buffer out = allocate_from_cuda(0, kWords * sizeof(unsigned));
  std::generate_n(in.as<unsigned>(), kWords, std::mt19937(std::random_device()()));
  const auto stream = gpu().make_stream();
  Launch launch;
  launch.input = {in.data()};
  launch.output = {out.data()};
  launch.frame.place = {0, 0};
  launch.stream = stream->native();
  // No GPU is 7.6, so this is Turing's PTX.
  const auto loaded =
      kernel::load_kernel(kernel::compile(add_one, 76), {{1, 1, 1}, {kWords, 1, 1}, 0}, gpu());
  loaded->launch(launch);
  stream->synchronize();
  for (unsigned i = 0; i < kWords; ++i) ASSERT_EQ(out.as<unsigned>()[i], in.as<unsigned>()[i] + 1) << i;
}
#endif

}  // namespace
}  // namespace framewire
