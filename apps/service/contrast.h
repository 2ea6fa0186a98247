// From a picture's values to levels of grey.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "pipeline/engine/preview/picture.h"

namespace framewire {

/// What is not given is chosen to suit the picture.
struct Contrast {
  std::optional<bool> is_logarithmic;
  /// The values that become black and white.
  std::optional<double> low;
  std::optional<double> high;

  /// Throws an InputError if the three contradict each other.
  void validate() const;
};

struct GreyLevels {
  static constexpr std::uint8_t kNoValue = 0;
  static constexpr std::uint8_t kBlack = 1;
  static constexpr std::uint8_t kWhite = 255;

  std::vector<std::uint8_t> levels;
  bool is_logarithmic = false;
  double low = 0;
  double high = 0;
  /// Of the pixels, or NaN if none has a value.
  double min = NAN;
  double max = NAN;
};

GreyLevels to_grey_levels(const Picture& picture, const Contrast& contrast);

}  // namespace framewire
