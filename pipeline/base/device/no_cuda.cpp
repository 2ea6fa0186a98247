// Stands in for cuda/ in a build without the CUDA toolkit.
#include "pipeline/base/core/error.h"
#include "pipeline/base/device/gpu.h"
#include "pipeline/base/device/gpu_code.h"

namespace framewire {

GpuCensus count_gpus() {
  return {0, "this framewire was built without CUDA", "install the CUDA toolkit and build again"};
}

std::unique_ptr<Gpu> open_gpu(int /*index*/, HostMemoryPolicy /*policy*/, bool /*memory_near_gpu*/) {
  throw InputError(count_gpus().reason);
}

void run_test_kernel(Gpu& /*gpu*/) { throw RunError(count_gpus().reason); }

void compile_kernels(Gpu& /*gpu*/, const std::function<bool()>& /*stopping*/) {
  throw RunError(count_gpus().reason);
}

Ownership keep_current_gpu() { return nullptr; }

}  // namespace framewire
