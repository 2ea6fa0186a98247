#pragma once

#include <algorithm>

#include "stages/imaging/pixel_math.h"

namespace framewire::imaging {

/// What users read. Of no values, the count and the sum are 0 and the rest NaN.
struct Statistics {
  double count = 0;
  double min = NAN;
  double max = NAN;
  double sum = 0;
  double mean = NAN;
  /// Of the population.
  double std = NAN;

  static Statistics from(const Moments& moments) {
    if (moments.count == 0) return {};
    const double offset = moments.sum / moments.count;
    const double variance = moments.squares / moments.count - offset * offset;
    return {moments.count,
            moments.min,
            moments.max,
            moments.pivot * moments.count + moments.sum,
            moments.pivot + offset,
            std::sqrt(std::max(variance, 0.0))};
  }
};

}  // namespace framewire::imaging
