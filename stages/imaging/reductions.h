// What `stats` and `veto` gather from a frame, as the Reducers of a scan. CUDA code includes this.
#pragma once

#include <climits>

#include "stages/imaging/pixel_math.h"
#include "stages/imaging/scan.h"

namespace framewire::imaging {

struct RegionSums {
  Moments moments;
  /// Of value times row, and times column.
  double by_row = 0;
  double by_column = 0;

  FRAMEWIRE_ANY_DEVICE void merge(const RegionSums& other) {
    moments.merge(other.moments);
    by_row += other.by_row;
    by_column += other.by_column;
  }
};

/// Exact, and several times quicker than RunningMoments, for pixels of up to 16 bits.
class IntegerMoments {
 public:
  /// Returns the pixel's weight in a centroid, and leaves the count and the sum to add_up().
  FRAMEWIRE_ANY_DEVICE int add(int value) {
    squares_ += std::uint64_t{static_cast<std::uint32_t>(value) * static_cast<std::uint32_t>(value)};
    min_ = value < min_ ? value : min_;
    max_ = value > max_ ? value : max_;
    return value;
  }

#ifdef __CUDA_ARCH__
  /// As add() for each, two at a time. Adds them to `sum`, and each times its place to `by_place`.
  __device__ void add(const ScanPacket<std::uint16_t>& pixels, int& sum, int& by_place) {
    unsigned pairs[4];
    memcpy(pairs, &pixels, sizeof pairs);
    unsigned by_low_bytes = 0, by_high_bytes = 0;
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      const unsigned low_then_high_bytes = __byte_perm(pairs[i], 0, 0x3120);
      by_low_bytes = __dp2a_lo(pairs[i], low_then_high_bytes, by_low_bytes);
      by_high_bytes = __dp2a_hi(pairs[i], low_then_high_bytes, by_high_bytes);
      sum = __dp2a_lo(pairs[i], 0x0101U, static_cast<unsigned>(sum));
      by_place = __dp2a_lo(pairs[i], 0x0100U + 0x0202U * i, static_cast<unsigned>(by_place));
    }
    squares_ += std::uint64_t{by_high_bytes} * 256 + by_low_bytes;
    const unsigned lows = __vminu2(__vminu2(pairs[0], pairs[1]), __vminu2(pairs[2], pairs[3]));
    const unsigned highs = __vmaxu2(__vmaxu2(pairs[0], pairs[1]), __vmaxu2(pairs[2], pairs[3]));
    min_ = min(min_, static_cast<int>(min(lows & 0xffff, lows >> 16)));
    max_ = max(max_, static_cast<int>(max(highs & 0xffff, highs >> 16)));
  }
#endif

  FRAMEWIRE_ANY_DEVICE void add_up(unsigned count, int sum) {
    count_ += count;
    sum_ += sum;
  }

  FRAMEWIRE_ANY_DEVICE Moments total() const {
    if (count_ == 0) return {};
    const std::int64_t pivot = min_;
    const std::int64_t offsets = sum_ - count_ * pivot;
    const std::uint64_t squares = squares_ - static_cast<std::uint64_t>(pivot * (sum_ + offsets));
    return {static_cast<double>(count_),  static_cast<double>(pivot), static_cast<double>(offsets),
            static_cast<double>(squares), static_cast<double>(min_),  static_cast<double>(max_)};
  }

 private:
  std::uint32_t count_ = 0;
  std::int64_t sum_ = 0;
  std::uint64_t squares_ = 0;
  int min_ = INT_MAX;
  int max_ = INT_MIN;
};

template <class Pixel, bool Centroid>
class MeasureReducer {
 public:
  using Total = RegionSums;
  using Result = RegionSums;

  FRAMEWIRE_ANY_DEVICE void add(Pixel pixel, int row, int column) {
    add(Packet<Pixel, 1>{{pixel}}, row, column);
  }

  template <unsigned Count>
  FRAMEWIRE_ANY_DEVICE void add(const Packet<Pixel, Count>& pixels, int row, int column) {
    Weight sum = 0;
    Weight by_place = 0;
    if constexpr (requires { moments_.add(pixels, sum, by_place); }) {
      moments_.add(pixels, sum, by_place);
    } else {
      FRAMEWIRE_UNROLL
      for (int i = 0; i < static_cast<int>(Count); ++i) {
        const Weight weight = moments_.add(static_cast<Value>(pixels.at[i]));
        sum += weight;
        if (i > 0) by_place += weight * i;
      }
    }
    if constexpr (kIsSmallInteger) moments_.add_up(Count, sum);
    if constexpr (Centroid) {
      by_row_ += static_cast<double>(sum) * row;
      by_column_ += static_cast<double>(sum) * column + by_place;
    }
  }

  FRAMEWIRE_ANY_DEVICE Total total() const { return {moments_.total(), by_row_, by_column_}; }
  FRAMEWIRE_ANY_DEVICE static Result finish(const Total& total) { return total; }

 private:
  static constexpr bool kIsSmallInteger = sizeof(Pixel) <= 2;
  using Value = std::conditional_t<kIsSmallInteger, int, Pixel>;
  using Weight = std::conditional_t<kIsSmallInteger, int, double>;

  std::conditional_t<kIsSmallInteger, IntegerMoments, RunningMoments<Pixel>> moments_;
  double by_row_ = 0;
  double by_column_ = 0;
};

struct VetoResult {
  std::uint32_t pixels;
};

template <class Pixel>
struct VetoReducer {
  struct Total {
    double pixels = 0;

    FRAMEWIRE_ANY_DEVICE void merge(const Total& other) { pixels += other.pixels; }
  };
  using Result = VetoResult;

  /// The lowest value that is over the threshold, if `any_can_count`.
  Pixel lowest{};
  bool any_can_count = true;
  std::uint32_t pixels = 0;

  FRAMEWIRE_ANY_DEVICE void add(Pixel pixel, int /*row*/, int /*column*/) {
    pixels += pixel >= lowest ? 1 : 0;
  }

  FRAMEWIRE_ANY_DEVICE void add(const ScanPacket<Pixel>& packet, int row, int column) {
    FRAMEWIRE_UNROLL
    for (const Pixel pixel : packet.at) add(pixel, row, column);
  }

  FRAMEWIRE_ANY_DEVICE Total total() const { return {any_can_count ? static_cast<double>(pixels) : 0}; }

  FRAMEWIRE_ANY_DEVICE static Result finish(const Total& total) {
    return {static_cast<std::uint32_t>(total.pixels)};
  }
};

}  // namespace framewire::imaging
