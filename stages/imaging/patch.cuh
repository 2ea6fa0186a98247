// What the kernels of an ImagePass share, for one frame and for several.
#pragma once

#include <algorithm>

#include "stages/compute/packet.h"
#include "stages/imaging/merge.cuh"

namespace framewire::imaging {

/// Every thread must call it.
__device__ inline void report_bad_pixels(unsigned own, const ImagePass& pass) {
  for (unsigned distance = kWarp / 2; distance > 0; distance /= 2)
    own += __shfl_down_sync(~0U, own, distance);
  if (threadIdx.x % kWarp == 0) pass.bad_pixels.add(blockIdx.x, own);
}

template <Treatment How, class Pixel>
__device__ unsigned bad_at_edges(const ImagePass& pass, const Pixel* input) {
  return pass.bad_at_edges<How>(input, blockIdx.x * kBlockThreads + threadIdx.x, gridDim.x * kBlockThreads);
}

/// Four columns make a float4 of each map, so that a warp's every load is one unbroken run.
inline constexpr unsigned kQuad = 4;
using MapQuad = Packet<float, kQuad>;

/// A patch is four columns of `Factor` rows. A thread loads several before it uses any, to have enough
/// bytes under way to fill the memory's latency.
template <unsigned Factor, Treatment How>
inline constexpr unsigned kPatchesAtOnce = std::max(1U, (kIsCorrection<How> ? 2 : 8) / Factor);

__device__ inline MapQuad load_map(const ImagePass& pass, const float* map, unsigned quad, float absent) {
  if (map == nullptr) return {{absent, absent, absent, absent}};
  const MapQuad* address = reinterpret_cast<const MapQuad*>(map) + quad;
  return quad < pass.cached_map_pixels / kQuad ? *address : load_once(address);
}

}  // namespace framewire::imaging
