#pragma once

#include "framewire/launch.h"
#include "pipeline/base/device/cuda/cuda_error.h"
#include "stages/compute/packet_map.h"

namespace framewire {

inline constexpr unsigned kMapThreads = 256;

template <class Work>
__global__ void __launch_bounds__(kMapThreads) map_kernel(const Work work, const Launch launch) {
  const FramePlace place = place_of(launch);
  if (place.skip()) return;
  const std::byte* input = launch.input.at<std::byte>(place);
  std::byte* output = launch.output.at<std::byte>(place);
#pragma unroll 1
  for (unsigned first = blockIdx.x * kMapThreads * Work::kAtOnce + threadIdx.x; first < work.packets;
       first += gridDim.x * kMapThreads * Work::kAtOnce) {
    decltype(work.load(input, 0)) loaded[Work::kAtOnce];
#pragma unroll
    for (unsigned i = 0; i < Work::kAtOnce; ++i)
      loaded[i] = work.load(input, min(first + i * kMapThreads, work.packets - 1));
#pragma unroll
    for (unsigned i = 0; i < Work::kAtOnce; ++i) {
      if (first + i * kMapThreads < work.packets)
        work.store(loaded[i], input, output, first + i * kMapThreads);
    }
  }
}

template <class Work>
void map_on_gpu(const Work& work, const Launch& launch) {
  // Each block reads a doorbell's descriptor from host memory, so then there are fewer.
  constexpr unsigned kBlocksAhead = 1024;
  const unsigned needed = packets_for(work.packets, kMapThreads * Work::kAtOnce);
  map_kernel<<<launch.doorbell != nullptr ? std::min(needed, kBlocksAhead) : needed, kMapThreads, 0,
               static_cast<cudaStream_t>(launch.stream)>>>(work, launch);
  check_cuda(cudaGetLastError(), "launching a kernel");
}

}  // namespace framewire
