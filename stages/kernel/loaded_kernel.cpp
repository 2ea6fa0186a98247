#include "stages/kernel/loaded_kernel.h"

#if FRAMEWIRE_WITH_CUDA
#include <fmt/core.h>

#include "pipeline/base/device/cuda/cuda_error.h"
#include "pipeline/base/device/cuda/driver_api.h"

namespace framewire::kernel {
namespace {

class LoadedKernel final : public Transform {
 public:
  LoadedKernel(const CompiledKernel& kernel, const Geometry& geometry, Gpu& gpu) : geometry_(geometry) {
    gpu.select();
    CUmodule loaded = nullptr;
    check_cuda(driver_api().load_module(&loaded, kernel.code.data()), "loading the kernel");
    module_ = Ownership(loaded, driver_api().unload_module);
    check_cuda(driver_api().module_function(&function_, loaded, kernel.symbol.c_str()), "finding the kernel");
    check_geometry();
  }

  void launch(const Launch& launch) override {
    const auto* input = launch.input.at<std::byte>(launch.frame.place);
    auto* output = launch.output.at<std::byte>(launch.frame.place);
    std::uint64_t id = launch.frame.id;
    // The driver reads as many of them as the kernel has.
    std::array<void*, 3> arguments{static_cast<void*>(&input), static_cast<void*>(&output), &id};
    const auto& [grid, block, shared_bytes] = geometry_;
    check_cuda(
        driver_api().launch(function_, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared_bytes,
                            static_cast<CUstream>(launch.stream), arguments.data(), nullptr),
        "launching the kernel");
  }

 private:
  void check_geometry() const {
    int most_threads = 0;
    check_cuda(
        driver_api().function_attribute(&most_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function_),
        "asking the kernel's limits");
    const auto& block = geometry_.block;
    if (std::cmp_greater(block[0] * block[1] * block[2], most_threads)) {
      throw KeyError(
          "block", fmt::format("this kernel can have {} threads in a block; make it smaller", most_threads));
    }
    if (driver_api().set_function_attribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                            static_cast<int>(geometry_.shared_bytes)) != CUDA_SUCCESS)
      throw KeyError("shared_bytes", "is more than this GPU gives a block; lower it");
  }

  Geometry geometry_;
  Ownership module_;
  CUfunction function_ = nullptr;
};

}  // namespace

std::unique_ptr<Transform> load_kernel(const CompiledKernel& kernel, const Geometry& geometry, Gpu& gpu) {
  return std::make_unique<LoadedKernel>(kernel, geometry, gpu);
}

}  // namespace framewire::kernel
#endif
