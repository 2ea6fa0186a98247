#include "stages/radar/window.h"

#include <array>
#include <cmath>
#include <numbers>

#include "pipeline/step/kinds.h"

namespace framewire::radar {
namespace {

/// The weights of 1, cos x and cos 2x.
using CosineSum = std::array<double, 3>;
constexpr CosineSum kNoWindow{1, 0, 0};

}  // namespace

Key window_key(const std::string& help) {
  return {"window",
          kinds::named<CosineSum>({{"none", kNoWindow},
                                   {"hann", {0.5, -0.5, 0}},
                                   {"hanning", {0.5, -0.5, 0}},
                                   {"hamming", {0.54, -0.46, 0}},
                                   {"blackman", {0.42, -0.5, 0.08}}}),
          help, "none"};
}

std::vector<float> window_of(const Options& options, std::size_t length) {
  const auto& weights = options.get<CosineSum>("window");
  if (weights == kNoWindow || length == 1) return {};
  std::vector<float> window(length);
  for (std::size_t i = 0; i < length; ++i) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(length - 1);
    window[i] =
        static_cast<float>(weights[0] + weights[1] * std::cos(angle) + weights[2] * std::cos(2 * angle));
  }
  return window;
}

}  // namespace framewire::radar
