// The covariance of noise between the cells of one axis. That of two cells of a plane is the product of their
// rows' and their columns'.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "stages/radar/noise_model.h"
#include "stages/radar/window.h"

namespace framewire::radar {

/// Cells that are sums of powers, from `bin` or from segments that overlap, have no amplitude. They get the
/// covariance that gives their powers the right correlation.
class AxisCovariance {
 public:
  static constexpr int kMostParts = 9;

  explicit AxisCovariance(AxisNoise axis);

  /// In no particular unit.
  std::complex<double> between(std::int64_t one, std::int64_t other) const;
  /// The same with neither conjugated. It is 0 unless the noise is improper: stronger at some phases.
  std::complex<double> pseudo_between(std::int64_t one, std::int64_t other) const;
  bool is_improper() const { return !axis_.pseudo_correlation.empty(); }
  double level(std::int64_t cell) const;
  /// Cells that are further apart have next to none.
  std::int64_t reach() const { return reach_ / axis_.bin + 1; }
  /// The size of the correlation between a frequency and its negative.
  double with_mirror(std::int64_t cell) const;

  /// Those of a sum of the power of `count` successive places, as they were before any binning.
  Looks looks_of_places(std::int64_t count) const;
  /// Those that binning and overlapping segments give a cell.
  const Looks& looks() const { return looks_; }
  /// How much of those a cell has. One that is binned across a canceller's notch has fewer.
  double share_of_looks(std::int64_t cell) const;

  /// How many amplitudes stand for a cell: its places, or some of its segments. 0 if they would be too many.
  int parts() const;
  bool has_segments() const { return axis_.segments > 1; }
  std::complex<double> between_parts(std::int64_t one, int its_part, std::int64_t other,
                                     int other_part) const;

 private:
  /// Whether a covariance depends only on how far apart its places are.
  bool is_even() const { return axis_.length == 0 || !axis_.cancels(); }
  /// So many, evenly spread, stand for `count` places.
  std::int64_t places_taken(std::int64_t count) const {
    return is_even() ? 1 : std::min<std::int64_t>(count, 16);
  }
  Looks looks_of_segments() const;
  /// A place is a sample or a frequency.
  std::complex<double> of_places(std::int64_t one, std::int64_t other) const;
  std::complex<double> of_frequencies(std::int64_t one, std::int64_t other) const;
  double of_overlapping_segments(std::int64_t apart) const;
  std::complex<double> of_bins(std::int64_t one, std::int64_t other) const;
  /// Of the places of two cells: the sum of their squared covariances, with the phase of their plain sum.
  std::complex<double> squares_between(std::int64_t one, std::int64_t other) const;

  AxisNoise axis_;
  WindowSums window_;
  /// Of the samples, from lag 0.
  std::vector<std::complex<double>> correlation_;
  std::int64_t reach_;
  Looks looks_;
  /// By how far apart two frequencies are: the window's overlap with itself, at each lag of the samples.
  mutable std::unordered_map<std::int64_t, std::vector<std::complex<double>>> overlaps_;
  mutable std::unordered_map<std::int64_t, std::complex<double>> known_;
};

}  // namespace framewire::radar
