#include "pipeline/base/device/cuda/kernel_files.h"

#include <vector>

#include "pipeline/base/device/cuda/cuda_error.h"
#include "pipeline/base/device/gpu.h"
#include "pipeline/base/device/gpu_code.h"

namespace framewire {
namespace {

std::vector<const void*>& kernel_files() {
  static std::vector<const void*> kernels;
  return kernels;
}

}  // namespace

bool note_kernel_file(const void* kernel) {
  kernel_files().push_back(kernel);
  return true;
}

void compile_kernels(Gpu& gpu, const std::function<bool()>& stopping) {
  gpu.select();
  for (const void* kernel : kernel_files()) {
    if (stopping()) return;
    cudaFuncAttributes attributes{};
    check_cuda(cudaFuncGetAttributes(&attributes, kernel), "compiling kernels from PTX");
  }
}

}  // namespace framewire
