#include "stages/radar/reflections.h"

#include <cmath>

namespace framewire::radar {
namespace {

struct Predictor {
  std::vector<std::complex<double>> weights;
  double error = 1;

  std::complex<double> next(const std::vector<std::complex<double>>& correlation) const {
    std::complex<double> sum;
    for (std::size_t i = 0; i < weights.size(); ++i)
      sum += weights[i] * correlation[correlation.size() - 1 - i];
    return sum;
  }

  void add(std::complex<double> reflection) {
    const std::vector<std::complex<double>> before = weights;
    for (std::size_t i = 0; i < before.size(); ++i)
      weights[i] -= reflection * std::conj(before[before.size() - 1 - i]);
    weights.push_back(reflection);
    error *= 1 - std::norm(reflection);
  }
};

std::complex<double> lag_product(const std::vector<Complex>& waveform, std::size_t lag) {
  std::complex<double> sum;
  for (std::size_t i = lag; i < waveform.size(); ++i) {
    sum += std::complex<double>(waveform[i - lag].re, waveform[i - lag].im) *
           std::complex<double>(waveform[i].re, -waveform[i].im);
  }
  return sum;
}

}  // namespace

std::vector<std::complex<double>> reflections_of(const std::vector<Complex>& waveform) {
  // A trace of white noise keeps every coefficient below 1, even once it is rounded.
  const double energy = lag_product(waveform, 0).real() * (1 + 2e-6);
  std::vector<std::complex<double>> reflections;
  std::vector<std::complex<double>> correlation{1};
  Predictor predictor;
  for (std::size_t lag = 1; lag <= kMostReflections && energy > 0; ++lag) {
    const std::complex<double> actual = lag_product(waveform, lag) / energy;
    const std::complex<double> exact = (actual - predictor.next(correlation)) / predictor.error;
    predictor.add(exact);
    correlation.push_back(actual);
    const double scale = std::abs(exact) > 0.9 ? 1e7 : 1e4;
    reflections.push_back(std::complex(std::trunc(exact.real() * scale), std::trunc(exact.imag() * scale)) /
                          scale);
  }
  while (!reflections.empty() && reflections.back() == 0.0) reflections.pop_back();
  return reflections;
}

std::vector<std::complex<double>> pseudo_correlation_of(const std::vector<Complex>& waveform) {
  const double energy = lag_product(waveform, 0).real() * (1 + 2e-6);
  std::vector<std::complex<double>> correlation;
  for (std::size_t lag = 0; lag <= kMostReflections && lag < waveform.size() && energy > 0; ++lag) {
    std::complex<double> sum;
    for (std::size_t i = lag; i < waveform.size(); ++i) {
      sum += std::complex<double>(waveform[i - lag].re, waveform[i - lag].im) *
             std::complex<double>(waveform[i].re, waveform[i].im);
    }
    sum *= 1e4 / energy;
    correlation.push_back(std::complex(std::trunc(sum.real()), std::trunc(sum.imag())) / 1e4);
  }
  return correlation;
}

std::vector<std::complex<double>> correlation_from(const std::vector<std::complex<double>>& reflections,
                                                   std::size_t lags) {
  std::vector<std::complex<double>> correlation{1};
  Predictor predictor;
  for (std::size_t i = 0; i < lags; ++i) {
    correlation.push_back(predictor.next(correlation));
    if (i >= reflections.size()) continue;
    correlation.back() += reflections[i] * predictor.error;
    predictor.add(reflections[i]);
  }
  return correlation;
}

}  // namespace framewire::radar
