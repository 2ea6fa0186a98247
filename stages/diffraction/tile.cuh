// Brings a tile of a frame into shared memory, as floats.
#pragma once

#include "stages/diffraction/image.h"

namespace framewire::diffraction {

inline constexpr unsigned kTileThreads = 256;
inline constexpr unsigned kEveryLane = ~0U;

/// Where a tile begins, which may be outside the frame. `left` is a multiple of 8.
struct TileCorner {
  unsigned plane;
  int top;
  int left;
};

/// Each pixel becomes `convert(pixel)`, or `filler` if it is invalid or outside the frame.
template <class Pixel, class Convert>
__device__ void load_tile(const Image& image, const Pixel* frame, TileCorner corner, float* tile,
                          float filler, Convert convert) {
  constexpr unsigned kPixels = sizeof(Pixel) == 1 ? 8 : 16 / sizeof(Pixel);
  constexpr unsigned kAcross = kTileColumns / kPixels;
  constexpr unsigned kRowsAtOnce = kTileThreads / kAcross;
  constexpr unsigned kTogether = 4;
  const unsigned across = threadIdx.x % kAcross * kPixels;
  const unsigned column = corner.left + across;
  const bool is_beside = column >= image.columns;
  const unsigned past_edge = is_beside ? ~0U : ~0U << min(image.columns - column, kPixels);
  const unsigned frame_bytes = image.index_of(image.planes, 0, 0) * sizeof(Pixel);
  const auto first_in = [&](unsigned down) {
    return image.index_of(corner.plane, min(max(corner.top + static_cast<int>(down), 0), image.rows - 1),
                          is_beside ? 0 : column);
  };
#pragma unroll 1
  for (unsigned start = threadIdx.x / kAcross; start < kTileRows; start += kTogether * kRowsAtOnce) {
    Packet<std::uint32_t, 4> words[kTogether];
#pragma unroll
    for (unsigned i = 0; i < kTogether; ++i) {
      words[i] = load_unaligned(reinterpret_cast<const std::byte*>(frame),
                                first_in(start + i * kRowsAtOnce) * sizeof(Pixel), frame_bytes);
    }
#pragma unroll
    for (unsigned i = 0; i < kTogether; ++i) {
      const unsigned down = start + i * kRowsAtOnce;
      Pixel pixels[kPixels];
      memcpy(pixels, &words[i], sizeof pixels);
      Packet<float, kPixels> reals;
#pragma unroll
      for (unsigned j = 0; j < kPixels; ++j) reals.at[j] = convert(pixels[j]);
      const unsigned outside = corner.top + down >= image.rows ? ~0U : past_edge;
      if (const unsigned invalid =
              (outside | image.validity.invalid_among(pixels, first_in(down))) & ~(~0U << kPixels)) {
#pragma unroll
        for (unsigned j = 0; j < kPixels; ++j) reals.at[j] = (invalid >> j & 1) != 0 ? filler : reals.at[j];
      }
      *reinterpret_cast<Packet<float, kPixels>*>(tile + down * kTilePitch + across) = reals;
    }
  }
}

}  // namespace framewire::diffraction
