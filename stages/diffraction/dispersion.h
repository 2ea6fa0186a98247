// DIALS's dispersion threshold, which tells strong pixels. CUDA code includes this.
#pragma once

#include "stages/diffraction/image.h"

namespace framewire::diffraction {

inline constexpr int kLargestRadius = 8;
/// A pixel from here on can be strong, and is in no window's sums.
inline constexpr double kTooBrightToSum = 1 << 24;

struct WindowSums {
  int count = 0;
  double sum = 0;
  double squares = 0;
};

struct Dispersion {
  int radius = 3;
  double sigma_background = 6;
  double sigma_strong = 3;
  double gain = 1;

  /// Adds the valid pixels of `row` that are in the window around `column`.
  template <class Pixel>
  FRAMEWIRE_ANY_DEVICE void add_row(WindowSums& sums, const Image& image, const Pixel* frame,
                                    std::uint32_t plane, int row, int column) const {
    if (row < 0 || row >= static_cast<int>(image.rows)) return;
    const int last = static_cast<int>(image.columns) - 1;
    const std::uint32_t end = image.index_of(plane, row, column + radius < last ? column + radius : last);
    for (std::uint32_t at = image.index_of(plane, row, column > radius ? column - radius : 0); at <= end;
         ++at) {
      const Pixel pixel = frame[at];
      const auto value = static_cast<double>(pixel);
      if (image.validity.is_invalid(pixel, at) || value >= kTooBrightToSum) continue;
      ++sums.count;
      sums.sum += value;
      sums.squares = scale_and_shift(value, value, sums.squares);
    }
  }

  /// For a valid pixel. It rounds as DIALS does, on either device.
  FRAMEWIRE_ANY_DEVICE bool is_strong(double value, const WindowSums& sums) const {
    const double count = sums.count;
    const double sum = sums.sum;
    if (count < 2 || !(sum >= 0) || !(value > 0)) return false;
    const double excess =
        scale_and_shift(-gain * sum, count - 1, scale_and_shift(count, sums.squares, -(sum * sum)));
    return excess > gain * sum * sigma_background * std::sqrt(2 * (count - 1)) &&
           scale_and_shift(value, count, -sum) > sigma_strong * std::sqrt(gain * sum * count);
  }
};

/// Rules out nearly all pixels by one sum, and never a strong one. It takes the window to be whole, which can
/// only lower its mean.
template <class Real>
struct StrongSieve {
  FRAMEWIRE_ANY_DEVICE explicit StrongSieve(const Dispersion& test) {
    constexpr double kRounding = 1e-5;
    const double count = (2 * test.radius + 1) * (2 * test.radius + 1);
    of_value = static_cast<Real>(count * (1 + kRounding));
    of_sum = static_cast<Real>(test.sigma_strong * test.sigma_strong * test.gain * count * (1 - kRounding));
  }

  /// `low_sum` is no more than the window's sum, or NaN.
  FRAMEWIRE_ANY_DEVICE bool passes(Real value, Real low_sum) const {
    const Real sum = low_sum > 0 ? low_sum : 0;
    const Real above = of_value * value - sum;
    return above * std::fabs(above) > of_sum * sum;
  }

  Real of_value;
  Real of_sum;
};

}  // namespace framewire::diffraction
