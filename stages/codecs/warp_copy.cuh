#pragma once

#include <cstdint>

namespace framewire {

inline constexpr unsigned kWarpLanes = 32;
inline constexpr unsigned kWholeWarp = 0xffffffff;

/// How far apart warp_copy() needs its two places, if they overlap: a word for each lane, and one either
/// side.
inline constexpr unsigned kWarpCopyReach = 4 * (kWarpLanes + 2);

/// A warp copies four bytes or more, first to last, as a byte at a time would. It reads whole words, and so
/// up to four bytes beyond either end.
__device__ __forceinline__ void warp_copy(std::uint8_t* to, const std::uint8_t* from, unsigned count) {
  const unsigned lane = threadIdx.x % kWarpLanes;
  const unsigned head = -reinterpret_cast<std::uintptr_t>(to) % 4;
  if (lane < head) to[lane] = from[lane];
  const unsigned skew = reinterpret_cast<std::uintptr_t>(from + head) % 4;
  const auto* source = reinterpret_cast<const std::uint32_t*>(from + head - skew);
  auto* target = reinterpret_cast<std::uint32_t*>(to + head);
  const unsigned words = (count - head) / 4;
#pragma unroll 1
  for (unsigned first = 0; first < words; first += kWarpLanes) {
    __syncwarp();
    if (const unsigned i = first + lane; i < words)
      target[i] = __funnelshift_r(source[i], source[i + 1], 8 * skew);
  }
  __syncwarp();
  if (const unsigned i = head + 4 * words + lane; i < count) to[i] = from[i];
}

}  // namespace framewire
