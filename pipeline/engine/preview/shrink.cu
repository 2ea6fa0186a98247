#include "pipeline/base/device/cuda/cuda_error.h"
#include "pipeline/engine/preview/shrink.h"

namespace framewire {
namespace {

constexpr unsigned kShrinkThreads = 128;

/// A thread for each pixel, and a row of blocks for each row of pixels.
template <class Component>
__global__ void __launch_bounds__(kShrinkThreads) shrink_kernel(const Shrink work) {
  const unsigned x = blockIdx.x * kShrinkThreads + threadIdx.x;
  if (x < work.columns.pixels()) work.make_pixel<Component>(blockIdx.y, x);
}

template <class Component>
void launch_shrink(const Shrink& work, cudaStream_t stream) {
  const dim3 grid((work.columns.pixels() + kShrinkThreads - 1) / kShrinkThreads, work.rows.pixels());
  shrink_kernel<Component><<<grid, kShrinkThreads, 0, stream>>>(work);
}

}  // namespace

void shrink_on_gpu(const Shrink& work, DType dtype, void* stream) {
  visit_component(dtype, [&](auto component) {
    launch_shrink<decltype(component)>(work, static_cast<cudaStream_t>(stream));
  });
  check_cuda(cudaGetLastError(), "launching the preview's kernel");
}

}  // namespace framewire
