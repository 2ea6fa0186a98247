#include "stages/radar/window.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "framewire/keys.h"

namespace framewire::radar {
namespace {

struct CosineSum {
  const char* name;
  /// Of 1, cos x and cos 2x.
  std::array<double, 3> weights;
};

constexpr std::array kWindows{CosineSum{"none", {1, 0, 0}}, CosineSum{"hann", {0.5, -0.5, 0}},
                              CosineSum{"hanning", {0.5, -0.5, 0}}, CosineSum{"hamming", {0.54, -0.46, 0}},
                              CosineSum{"blackman", {0.42, -0.5, 0.08}}};

const std::array<double, 3>& weights_named(const std::string& name) {
  for (const CosineSum& window : kWindows) {
    if (name == window.name) return window.weights;
  }
  return kWindows.front().weights;
}

/// The sum of exp(2 pi j * turns * n), for `count` values of n from `first`.
std::complex<double> wave_sum(double turns, std::int64_t first, std::int64_t count) {
  const double half = std::numbers::pi * (turns - std::round(turns));
  const auto terms = static_cast<double>(count);
  return std::polar(1.0, half * static_cast<double>(2 * first + count - 1)) *
         (half == 0 ? terms : std::sin(half * terms) / std::sin(half));
}

}  // namespace

Key window_key(const std::string& help) {
  std::vector<std::string> names(kWindows.size());
  std::ranges::transform(kWindows, names.begin(), &CosineSum::name);
  return {"window", kinds::one_of(names), help, "none"};
}

std::vector<float> window_of(const Options& options, std::size_t length) {
  const auto& name = options.get<std::string>("window");
  if (name == "none" || length == 1) return {};
  const auto& weights = weights_named(name);
  std::vector<float> window(length);
  for (std::size_t i = 0; i < length; ++i) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(length - 1);
    window[i] =
        static_cast<float>(weights[0] + weights[1] * std::cos(angle) + weights[2] * std::cos(2 * angle));
  }
  return window;
}

WindowSums::WindowSums(const std::string& name, std::int64_t length)
    : length_(std::max<std::int64_t>(length, 1)) {
  const auto& weights = weights_named(length > 1 ? name : "none");
  waves_.push_back({weights[0], 0});
  for (const int harmonic : {1, -1, 2, -2}) {
    if (const double weight = weights.at(std::abs(harmonic)); weight != 0)
      waves_.push_back({weight / 2, harmonic / static_cast<double>(length - 1)});
  }
}

double WindowSums::turns_of(std::int64_t k) const {
  return std::remainder(static_cast<double>(k), static_cast<double>(length_)) / static_cast<double>(length_);
}

std::complex<double> WindowSums::spectrum(std::int64_t k) const {
  std::complex<double> sum;
  for (const Wave& wave : waves_) sum += wave.weight * wave_sum(wave.turns - turns_of(k), 0, length_);
  return sum;
}

std::complex<double> WindowSums::overlap(std::int64_t shift, std::int64_t k) const {
  std::complex<double> sum;
  if (std::abs(shift) >= length_) return sum;
  for (const Wave& later : waves_) {
    const std::complex<double> weight =
        later.weight * std::polar(1.0, 2 * std::numbers::pi * later.turns * static_cast<double>(shift));
    for (const Wave& wave : waves_) {
      sum += weight * wave.weight *
             wave_sum(wave.turns + later.turns - turns_of(k), std::max<std::int64_t>(-shift, 0),
                      length_ - std::abs(shift));
    }
  }
  return sum;
}

}  // namespace framewire::radar
