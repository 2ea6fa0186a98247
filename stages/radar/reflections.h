// A matched filter's autocorrelation in a few numbers, by Levinson's recursion. Its first lags come back
// exactly and the rest are predicted from those. Unlike a list of lags that is cut short and rounded, the
// result is always a possible correlation.
#pragma once

#include <complex>
#include <vector>

#include "stages/radar/complex.h"

namespace framewire::radar {

inline constexpr std::size_t kMostReflections = 64;

/// Rounded, to be short as text.
std::vector<std::complex<double>> reflections_of(const std::vector<Complex>& waveform);

/// AxisNoise::pseudo_correlation, for as many lags, and rounded too.
std::vector<std::complex<double>> pseudo_correlation_of(const std::vector<Complex>& waveform);

/// From lag 0, where it is 1, to `lags`.
std::vector<std::complex<double>> correlation_from(const std::vector<std::complex<double>>& reflections,
                                                   std::size_t lags);

}  // namespace framewire::radar
