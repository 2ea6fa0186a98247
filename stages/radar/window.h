#pragma once

#include <array>
#include <complex>
#include <vector>

#include "framewire/keys.h"

namespace framewire::radar {

/// The key `window`, whose value is a name.
Key window_key(const std::string& help);

/// That key's window, symmetric, for `length` values. Empty for `none`.
std::vector<float> window_of(const Options& options, std::size_t length);

/// Sums over a window w of N values, in closed form, so that a long one costs no more.
class WindowSums {
 public:
  /// An unknown name is `none`.
  WindowSums(const std::string& name, std::int64_t length);

  /// Of w[n] exp(-2 pi j k n / N).
  std::complex<double> spectrum(std::int64_t k) const;
  /// Of w[n] w[n + shift] exp(-2 pi j k n / N).
  std::complex<double> overlap(std::int64_t shift, std::int64_t k) const;

 private:
  /// w[n] is the sum of weight * exp(2 pi j * turns * n).
  struct Wave {
    double weight;
    double turns;
  };

  double turns_of(std::int64_t k) const;

  std::int64_t length_;
  std::vector<Wave> waves_;
};

}  // namespace framewire::radar
