#pragma once

#include "stages/compute/packet.h"
#include "stages/imaging/merge.cuh"

namespace framewire::imaging {

/// A strip is the rows of one row of bins, cut to the columns that a block can sum at once.
template <class Pixel, bool Corrects>
struct Strips {
  /// Maps and 64-bit pixels are loaded one by one, a block's width apart. Others are loaded 16 bytes at a
  /// time.
  static constexpr bool kIsWide = !Corrects && sizeof(Pixel) < 8;
  static constexpr unsigned kColumnsEach = kIsWide ? 16 / sizeof(Pixel) : 4;
  static constexpr unsigned kColumns = kColumnsEach * kBlockThreads;
  using Sum = std::conditional_t<!Corrects && sizeof(Pixel) <= 2, int, double>;
  using Sums = Packet<Sum, kColumnsEach>;

  unsigned per_row;
  unsigned bins_each;
  unsigned count;

  __host__ __device__ explicit Strips(const ImagePass& pass) {
    const unsigned most_bins = kColumns / pass.factor;
    // Strips that begin on whole packets load faster.
    const unsigned step = most_bins >= kColumnsEach ? kColumnsEach : 1;
    per_row = packets_for(pass.output_columns(), most_bins / step * step);
    bins_each = packets_for(pass.output_columns(), per_row * step) * step;
    count = pass.planes * pass.output_rows() * per_row;
  }

  struct Strip {
    /// The row of bins, counted through all planes, and its part.
    unsigned line;
    unsigned first_bin;
    unsigned bins;
    /// Where its plane begins in the frame, and it in that plane.
    unsigned plane;
    unsigned corner;
  };

  __device__ Strip at(const ImagePass& pass, unsigned index) const {
    const unsigned line = index / per_row;
    const unsigned first_bin = min(index % per_row * bins_each, pass.output_columns());
    return {line, first_bin, min(bins_each, pass.output_columns() - first_bin),
            line / pass.output_rows() * pass.rows * pass.columns,
            (line % pass.output_rows() * pass.columns + first_bin) * pass.factor};
  }

  /// Has a strip's first rows fetched into the cache while the block works on another.
  __device__ static void prefetch(const ImagePass& pass, const Pixel* frame, const Strip& strip) {
    constexpr unsigned kCacheLine = 128 / sizeof(Pixel);
    const unsigned row = threadIdx.x / kWarp;
    const unsigned column = threadIdx.x % kWarp * kCacheLine;
    if (row < pass.factor && column < strip.bins * pass.factor)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(
          frame + (strip.plane + strip.corner + row * pass.columns + column)));
  }

  /// This thread's columns of the strip whose corner is at `corner` in the plane that begins at `plane`.
  __device__ static Sums sum_down(const ImagePass& pass, const Pixel* frame, unsigned plane, unsigned corner,
                                  unsigned width) {
    constexpr unsigned kRowsAtOnce = kIsWide ? 4 : 2;
    Sums sums{};
#pragma unroll 1
    for (unsigned row = 0; row < pass.factor; row += kRowsAtOnce) {
      const unsigned rows = pass.factor - row;
      if constexpr (kIsWide) {
        if (threadIdx.x * kColumnsEach < width)
          add_packets<kRowsAtOnce>(sums, pass, frame, plane + corner + row * pass.columns, rows);
      } else {
        add_pixels<kRowsAtOnce>(sums, pass, frame + plane, corner + row * pass.columns, rows, width);
      }
    }
    return sums;
  }

  template <unsigned Rows>
  __device__ static void add_packets(Sums& sums, const ImagePass& pass, const Pixel* frame, unsigned first,
                                     unsigned rows) {
    Packet<std::uint32_t, 4> words[Rows] = {};
#pragma unroll
    for (unsigned row = 0; row < Rows; ++row) {
      if (row >= rows) continue;
      words[row] = load_unaligned(reinterpret_cast<const std::byte*>(frame),
                                  (first + row * pass.columns + threadIdx.x * kColumnsEach) * sizeof(Pixel),
                                  pass.planes * pass.rows * pass.columns * sizeof(Pixel));
    }
    Pixel raw[Rows * kColumnsEach];
    memcpy(raw, words, sizeof raw);
#pragma unroll
    for (unsigned i = 0; i < Rows * kColumnsEach; ++i) sums.at[i % kColumnsEach] += static_cast<Sum>(raw[i]);
  }

  template <unsigned Rows>
  __device__ static void add_pixels(Sums& sums, const ImagePass& pass, const Pixel* plane, unsigned first,
                                    unsigned rows, unsigned width) {
    constexpr unsigned kCount = Rows * kColumnsEach;
    Pixel raw[kCount];
    float dark[kCount];
    float gain[kCount];
    const auto is_inside = [&](unsigned i) {
      return i / kColumnsEach < rows && threadIdx.x + i % kColumnsEach * kBlockThreads < width;
    };
#pragma unroll
    for (unsigned i = 0; i < kCount; ++i) {
      const std::size_t at = std::size_t{first + i / kColumnsEach * pass.columns + threadIdx.x} +
                             i % kColumnsEach * kBlockThreads;
      raw[i] = is_inside(i) ? plane[at] : 0;
      dark[i] = Corrects && is_inside(i) && pass.dark != nullptr ? pass.dark[at] : 0;
      gain[i] = Corrects && is_inside(i) && pass.gain != nullptr ? pass.gain[at] : 1;
    }
#pragma unroll
    for (unsigned i = 0; i < kCount; ++i) {
      const auto value = static_cast<Exact<Pixel>>(raw[i]);
      if (is_inside(i))
        sums.at[i % kColumnsEach] +=
            Corrects ? correct_pixel(value, dark[i], gain[i], pass.saturation_as<Exact<Pixel>>(), pass.fill)
                     : value;
    }
  }

  __device__ static void put(const Sums& sums, Sums* block) {
    if constexpr (kIsWide) {
      block[threadIdx.x] = sums;
    } else {
#pragma unroll
      for (unsigned i = 0; i < kColumnsEach; ++i)
        reinterpret_cast<Sum*>(block)[threadIdx.x + i * kBlockThreads] = sums.at[i];
    }
  }
};

}  // namespace framewire::imaging
