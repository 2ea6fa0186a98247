// CUDA code includes this.
#pragma once

#include "framewire/launch.h"

namespace framewire::radar {

/// A cf32, laid out as cuFFT and KISS FFT expect.
struct alignas(8) Complex {
  float re = 0;
  float im = 0;

  FRAMEWIRE_ANY_DEVICE Complex operator+(Complex other) const { return {re + other.re, im + other.im}; }
  FRAMEWIRE_ANY_DEVICE Complex operator-(Complex other) const { return {re - other.re, im - other.im}; }
  FRAMEWIRE_ANY_DEVICE Complex operator*(float factor) const { return {re * factor, im * factor}; }
  FRAMEWIRE_ANY_DEVICE Complex operator*(Complex other) const {
    return {re * other.re - im * other.im, re * other.im + im * other.re};
  }
  FRAMEWIRE_ANY_DEVICE Complex conjugate() const { return {re, -im}; }
  FRAMEWIRE_ANY_DEVICE float power() const { return re * re + im * im; }
};

inline constexpr double kSpeedOfLight = 299792458;

}  // namespace framewire::radar
