#pragma once

#include "stages/compute/packet.h"
#include "stages/imaging/merge.cuh"

namespace framewire::imaging {

/// A strip is the rows of one row of bins, cut to the columns that a block can sum at once.
template <class Pixel, Treatment How>
struct Strips {
  static constexpr bool kChecks = How != Treatment::plain;
  static constexpr bool kCorrects = kIsCorrection<How>;
  /// Maps and 64-bit pixels are loaded one by one, a block's width apart. Others are loaded 16 bytes at a
  /// time.
  static constexpr bool kIsWide = !kCorrects && sizeof(Pixel) < 8;
  static constexpr unsigned kColumnsEach = kIsWide ? 16 / sizeof(Pixel) : 4;
  static constexpr unsigned kColumns = kColumnsEach * kBlockThreads;
  using Sum = std::conditional_t<!kCorrects && sizeof(Pixel) <= 2, int, double>;

  /// For each of a thread's columns, the sum of its valid pixels and the number of the others.
  struct Sums {
    Packet<Sum, kColumnsEach> valid;
    Packet<std::uint16_t, kColumnsEach> invalid;

    template <class Value>
    __device__ void add(unsigned column, Value value, bool is_invalid) {
      valid.at[column] += is_invalid ? 0 : static_cast<Sum>(value);
      invalid.at[column] += is_invalid ? 1 : 0;
    }
  };

  /// Those of a whole block, in the order of the columns.
  struct Shared {
    Packet<Sum, kColumnsEach> valid[kBlockThreads];
    Packet<std::uint16_t, kColumnsEach> invalid[kChecks ? kBlockThreads : 1];

    __device__ void put(const Sums& sums, bool with_counts) {
      put(sums.valid, valid);
      if (with_counts) put(sums.invalid, invalid);
    }

    template <class T>
    __device__ static void put(const Packet<T, kColumnsEach>& own, Packet<T, kColumnsEach>* block) {
      if constexpr (kIsWide) {
        block[threadIdx.x] = own;
      } else {
#pragma unroll
        for (unsigned i = 0; i < kColumnsEach; ++i)
          reinterpret_cast<T*>(block)[threadIdx.x + i * kBlockThreads] = own.at[i];
      }
    }

    __device__ Sum sum_of(unsigned column) const { return reinterpret_cast<const Sum*>(valid)[column]; }

    __device__ unsigned invalid_in(unsigned first, unsigned columns) const {
      unsigned count = 0;
#pragma unroll 1
      for (unsigned i = 0; i < columns; ++i)
        count += reinterpret_cast<const std::uint16_t*>(invalid)[first + i];
      return count;
    }
  };

  unsigned per_row;
  unsigned bins_each;
  unsigned count;

  /// Sums of corrected pixels need no count, as an invalid one makes them NaN.
  __device__ static bool counts_invalid(const ImagePass& pass) { return kCorrects ? pass.averages : kChecks; }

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
                                  unsigned width, unsigned& bad) {
    constexpr unsigned kRowsAtOnce = kIsWide ? 4 : 2;
    Sums sums{};
#pragma unroll 1
    for (unsigned row = 0; row < pass.factor; row += kRowsAtOnce) {
      const unsigned rows = pass.factor - row;
      if constexpr (kIsWide) {
        if (threadIdx.x * kColumnsEach < width)
          add_packets<kRowsAtOnce>(sums, pass, frame, plane + corner + row * pass.columns, rows);
      } else {
        add_pixels<kRowsAtOnce>(sums, pass, frame, plane, corner + row * pass.columns, rows, width, bad);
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
    Pixel raw[Rows][kColumnsEach];
    memcpy(raw, words, sizeof raw);
#pragma unroll
    for (unsigned row = 0; row < Rows; ++row) {
      const unsigned place = first + row * pass.columns + threadIdx.x * kColumnsEach;
      const unsigned invalid = kChecks && row < rows ? pass.validity.invalid_among(raw[row], place) : 0;
#pragma unroll
      for (unsigned i = 0; i < kColumnsEach; ++i) sums.add(i, raw[row][i], (invalid >> i & 1U) != 0);
    }
  }

  template <unsigned Rows>
  __device__ static void add_pixels(Sums& sums, const ImagePass& pass, const Pixel* frame, unsigned plane,
                                    unsigned first, unsigned rows, unsigned width, unsigned& bad) {
    constexpr unsigned kCount = Rows * kColumnsEach;
    Pixel raw[kCount];
    float dark[kCount];
    float gain[kCount];
    const auto is_inside = [&](unsigned i) {
      return i / kColumnsEach < rows && threadIdx.x + i % kColumnsEach * kBlockThreads < width;
    };
    const auto place_of = [&](unsigned i) {
      return std::size_t{first + i / kColumnsEach * pass.columns + threadIdx.x} +
             i % kColumnsEach * kBlockThreads;
    };
#pragma unroll
    for (unsigned i = 0; i < kCount; ++i) {
      raw[i] = is_inside(i) ? (frame + plane)[place_of(i)] : 0;
      dark[i] = kCorrects && is_inside(i) && pass.dark != nullptr ? pass.dark[place_of(i)] : 0;
      gain[i] = kCorrects && is_inside(i) && pass.gain != nullptr ? pass.gain[place_of(i)] : 1;
    }
    if constexpr (kSwitchesGain<How>) {
#pragma unroll
      for (unsigned i = 0; i < kCount; ++i) pass.switch_gain(raw[i], place_of(i), dark[i], gain[i]);
    }
    unsigned exceptions = 0;
    if (kChecks && pass.validity.has_exceptions()) {
#pragma unroll
      for (unsigned i = 0; i < kCount; ++i) exceptions |= pass.validity.is_excluded(raw[i]) ? 1U << i : 0;
#pragma unroll 1
      for (unsigned i = 0; i < kCount; ++i)
        exceptions |= is_inside(i) ? pass.validity.by_place(plane + place_of(i), 1) << i : 0;
#pragma unroll
      for (unsigned i = 0; i < kCount; ++i) gain[i] = (exceptions >> i & 1U) != 0 ? NAN : gain[i];
    }
    const auto add_all = [&](bool counts) {
#pragma unroll
      for (unsigned i = 0; i < kCount; ++i) {
        if (!is_inside(i)) continue;
        if constexpr (kCorrects) {
          const float value = pass.filled(correct_as<How>(raw[i], dark[i], gain[i]), raw[i], bad);
          sums.add(i % kColumnsEach, value, counts && std::isnan(value));
        } else {
          sums.add(i % kColumnsEach, raw[i],
                   counts && (pass.validity.is_outside(raw[i]) || (exceptions >> i & 1U) != 0));
        }
      }
    };
    counts_invalid(pass) ? add_all(true) : add_all(false);
  }
};

}  // namespace framewire::imaging
