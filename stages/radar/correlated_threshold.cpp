// A cell less t times its training sum is a quadratic form in Gaussian noise, whose moment generating
// function is one over a determinant. The chance that it is positive is that function's inverse transform,
// taken at its saddle point. Once the covariance is tridiagonal, each determinant is one short recurrence.
#include "stages/radar/correlated_threshold.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace framewire::radar {
namespace {

struct Tridiagonal {
  std::vector<double> diagonal;
  /// The squared sizes of the entries beside it, and a last 0.
  std::vector<double> beside;

  struct Elimination {
    /// Of the identity plus u times the training cells' part.
    double log_determinant;
    /// What that leaves of the first cell's variance.
    double variance;
  };

  /// The logarithm is NaN unless that matrix is positive definite.
  Elimination eliminate(double u) const {
    // Each of these is kept less 1, since a sum of many looks multiplies the rounding.
    double pivot = 0;
    double determinant = 0;
    for (std::size_t i = diagonal.size() - 1; i > 0; --i) {
      pivot = u * (diagonal[i] - u * beside[i] / (1 + pivot));
      if (pivot <= -1) return {NAN, NAN};
      determinant += pivot + determinant * pivot;
    }
    return {std::log1p(determinant), diagonal[0] - u * beside[0] / (1 + pivot)};
  }

  /// A model of sums of powers may have eigenvalues a little below 0, which no noise has.
  void make_positive(double least) {
    const auto is_positive_with = [&](double more) {
      double pivot = 1;
      for (std::size_t i = diagonal.size() - 1; i > 0 && pivot > 0; --i)
        pivot = diagonal[i] + more - beside[i] / pivot;
      return pivot > 0;
    };
    while (least < 1 && !is_positive_with(least / 2)) least *= 1.5;
    for (std::size_t i = 1; i < diagonal.size(); ++i) diagonal[i] += least;
  }
};

/// By Householder's reflections, which leave the first cell as it is and keep the others' sum of power.
Tridiagonal tridiagonal_of(std::vector<std::complex<double>>& matrix, std::size_t size) {
  Tridiagonal result;
  std::vector<std::complex<double>> normal(size);
  std::vector<std::complex<double>> image(size);
  for (std::size_t k = 0; k < size; ++k) {
    double squares = 0;
    for (std::size_t i = k + 1; i < size; ++i) squares += std::norm(normal[i] = matrix[i * size + k]);
    result.diagonal.push_back(matrix[k * size + k].real());
    result.beside.push_back(squares);
    if (squares < 1e-200) continue;
    const double scale = 1 / (squares + std::sqrt(squares) * std::abs(normal[k + 1]));
    normal[k + 1] += std::polar(std::sqrt(squares), std::arg(normal[k + 1]));
    double along = 0;
    for (std::size_t i = k + 1; i < size; ++i) {
      std::complex<double> sum;
      for (std::size_t j = k + 1; j < size; ++j) sum += matrix[i * size + j] * normal[j];
      image[i] = scale * sum;
      along += (std::conj(normal[i]) * image[i]).real() * scale / 2;
    }
    for (std::size_t i = k + 1; i < size; ++i) image[i] -= along * normal[i];
    for (std::size_t i = k + 1; i < size; ++i) {
      for (std::size_t j = k + 1; j <= i; ++j) {
        matrix[i * size + j] -= normal[i] * std::conj(image[j]) + image[i] * std::conj(normal[j]);
        matrix[j * size + i] = std::conj(matrix[i * size + j]);
      }
    }
  }
  return result;
}

struct EqualLooks {
  double weight;
  double count;
};

/// At most two kinds of look, with the same four moments: Gauss's quadrature.
std::vector<EqualLooks> kinds_of(const Looks& looks) {
  const auto [count, third, fourth] = looks.by_moment;
  const double variance = std::pow(count / third, 2) - 1;
  if (variance < 1e-4) return {{1, count}};
  const double lean = (std::pow(count / fourth, 3) - 3 * variance - 1) / (2 * variance);
  const double spread = std::sqrt(lean * lean + variance);
  const double share = (spread - lean) / (2 * spread);
  const double low = std::max(1 + lean - spread, 1e-3);
  return {{1 + lean + spread, share * count / (1 + lean + spread)}, {low, (1 - share) * count / low}};
}

class FalseAlarms {
 public:
  FalseAlarms(Neighbourhood cells, const Looks& looks)
      : near_(tridiagonal_of(cells.covariance, cells.size)),
        looks_(kinds_of(looks)),
        realness_(cells.realness) {
    near_.make_positive(1e-9 * *std::max_element(near_.diagonal.begin() + 1, near_.diagonal.end()) + 1e-100);
    // All the training cells have the nearest ones' spread of eigenvalues, and their own mean and variance.
    double sum = 0;
    double squares = 0;
    for (std::size_t i = 1; i < cells.size; ++i) {
      sum += near_.diagonal[i];
      squares += near_.diagonal[i] * near_.diagonal[i] + 2 * near_.beside[i];
    }
    stretch_ = cells.squares * sum / squares;
    copies_ = 1 / (stretch_ * sum);
  }

  double log_rate(double factor) const {
    const double s = saddle_point(factor);
    const double middle = exponent(s, factor);
    // The derivatives are by differences, a tenth of the peak's width apart.
    const double probe = 1e-4 * s;
    const double step =
        0.1 * probe / std::sqrt(exponent(s + probe, factor) - 2 * middle + exponent(s - probe, factor));
    const auto at = [&](int steps) { return exponent(s + steps * step, factor) - middle; };
    const std::array near{at(1), at(-1)};
    const std::array far{at(2), at(-2)};
    const double second = (16 * (near[0] + near[1]) - far[0] - far[1]) / 12;
    const double third = (far[0] - far[1]) / 2 - (near[0] - near[1]);
    const double fourth = far[0] + far[1] - 4 * (near[0] + near[1]);
    const double correction = fourth / (8 * second * second) - 5 * third * third / (24 * std::pow(second, 3));
    const double rate = middle + std::log(step / std::sqrt(2 * std::numbers::pi * second)) + correction;
    // Far from any threshold that is asked for, the peak may lie outside the search. Chernoff's bound serves.
    return std::abs(correction) < 1 && std::isfinite(rate) ? rate : middle + std::log(s);
  }

 private:
  /// The logarithm of the generating function over s. It is convex, and infinite past its first pole.
  double exponent(double s, double factor) const {
    double sum = -std::log(s);
    for (const auto [weight, count] : looks_) {
      const double u = s * weight * factor;
      const double own = s * weight * near_.eliminate(u).variance;
      sum -= count * (copies_ * near_.eliminate(stretch_ * u).log_determinant +
                      (std::log1p(-own * (1 + realness_)) + std::log1p(-own * (1 - realness_))) / 2);
    }
    return std::isfinite(sum) ? sum : HUGE_VAL;
  }

  /// By golden sections of log s.
  double saddle_point(double factor) const {
    constexpr double kShare = 2 - std::numbers::phi;
    double behind = -25;
    double ahead = 20;
    double best = behind + kShare * (ahead - behind);
    double least = exponent(std::exp(best), factor);
    while (std::abs(ahead - behind) > 1e-4) {
      const double next = best + kShare * (ahead - best);
      const double value = exponent(std::exp(next), factor);
      if (value < least || (value == least && next < best)) {
        behind = std::exchange(best, next);
        least = value;
      } else {
        ahead = std::exchange(behind, next);
      }
    }
    return std::exp(best);
  }

  Tridiagonal near_;
  std::vector<EqualLooks> looks_;
  double realness_;
  double stretch_ = 1;
  double copies_ = 1;
};

}  // namespace

double correlated_threshold(Neighbourhood cells, const Looks& looks, double pfa) {
  const FalseAlarms alarms(std::move(cells), looks);
  const auto is_enough = [&](double log_factor) {
    return alarms.log_rate(std::exp(log_factor)) <= std::log(pfa);
  };
  // The largest float is about e^88.
  double low = -3;
  double high = 1;
  while (high < 88 && !is_enough(high)) low = std::exchange(high, 2 * high);
  while (high - low > std::max(2e-4 / std::sqrt(looks.by_moment[0]), 1e-8)) {
    const double middle = (low + high) / 2;
    (is_enough(middle) ? high : low) = middle;
  }
  return std::exp((low + high) / 2);
}

}  // namespace framewire::radar
