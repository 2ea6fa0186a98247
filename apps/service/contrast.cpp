#include "apps/service/contrast.h"

#include <algorithm>

#include "pipeline/base/core/error.h"

namespace framewire {
namespace {

/// So that a few dead or hot pixels do not take the whole range.
constexpr double kDarkestShare = 0.005;
constexpr double kBrightestShare = 0.001;
constexpr std::size_t kContrastSamples = 30'000;

float value_at_share(std::vector<float>& values, double share) {
  const auto nth = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, nth);
  return *nth;
}

void choose_range(const Picture& picture, GreyLevels& grey) {
  std::vector<float> samples;
  const std::size_t stride = picture.pixels.size() / kContrastSamples | 1;
  double lowest = HUGE_VAL;
  for (std::size_t index = 0; index < picture.pixels.size(); ++index) {
    const float value = picture.pixels[index];
    if (std::isnan(value) || (grey.is_logarithmic && value <= 0)) continue;
    lowest = std::min<double>(lowest, value);
    if (index % stride == 0 || samples.empty()) samples.push_back(value);
  }
  if (samples.empty()) {
    grey.low = grey.high = grey.is_logarithmic ? 1 : 0;
    return;
  }
  grey.low = value_at_share(samples, kDarkestShare);
  // Whoever asks for peaks wants to see the few that stand out.
  grey.high = picture.takes_peak ? grey.max : value_at_share(samples, 1 - kBrightestShare);
  if (grey.low < grey.high) return;
  grey.low = lowest;
  grey.high = grey.max;
}

}  // namespace

void Contrast::validate() const {
  if (low && high && *low >= *high) throw InputError("'low' must be below 'high'");
  if (is_logarithmic == true && (low.value_or(1) <= 0 || high.value_or(1) <= 0))
    throw InputError("on a log scale, 'low' and 'high' must be above 0");
}

GreyLevels to_grey_levels(const Picture& picture, const Contrast& contrast) {
  GreyLevels grey;
  for (const double value : picture.pixels) {
    grey.min = std::fmin(grey.min, value);
    grey.max = std::fmax(grey.max, value);
  }
  const bool suits_log =
      picture.column_axis && grey.min >= 0 && contrast.low.value_or(1) > 0 && contrast.high.value_or(1) > 0;
  grey.is_logarithmic = contrast.is_logarithmic.value_or(suits_log);
  choose_range(picture, grey);
  grey.low = contrast.low.value_or(std::min(grey.low, contrast.high.value_or(HUGE_VAL)));
  grey.high = contrast.high.value_or(std::max(grey.high, grey.low));

  const auto scaled = [&](double value) { return grey.is_logarithmic ? std::log(value) : value; };
  const double black = scaled(grey.low);
  const double span = scaled(grey.high) - black;
  const auto level_of = [&](double value) {
    if (std::isnan(value)) return GreyLevels::kNoValue;
    if (value <= grey.low) return GreyLevels::kBlack;
    if (value >= grey.high || span <= 0) return GreyLevels::kWhite;
    const double steps = (scaled(value) - black) / span * (GreyLevels::kWhite - GreyLevels::kBlack);
    return static_cast<std::uint8_t>(GreyLevels::kBlack + std::lround(steps));
  };
  grey.levels.resize(picture.pixels.size());
  std::ranges::transform(picture.pixels, grey.levels.begin(), level_of);
  return grey;
}

}  // namespace framewire
