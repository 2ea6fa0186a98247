// What a transform's kernels need to obey a Launch.
#pragma once

#include "pipeline/step/launch.h"

namespace framewire {

/// Where this launch's frame is. Every thread of the block must call it, and return if it says to skip.
__device__ inline FramePlace place_of(const Launch& launch) {
  if (launch.doorbell == nullptr) return launch.frame.place;
  // The descriptor is in host memory, a microsecond away, so one thread reads it for the block.
  __shared__ std::uint64_t word;
  if (threadIdx.x == 0) word = *reinterpret_cast<const volatile std::uint64_t*>(&launch.doorbell->place);
  __syncthreads();
  return {static_cast<std::uint32_t>(word), static_cast<std::uint32_t>(word >> 32)};
}

}  // namespace framewire
