// The arithmetic that the CPU and CUDA paths share.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "framewire/validity.h"
#include "stages/imaging/jungfrau_word.h"

namespace framewire::imaging {

/// The narrowest float that holds every value of `Pixel`, and sums of a few, exactly.
template <class Pixel>
using Exact = std::conditional_t<sizeof(Pixel) <= 2 || std::is_same_v<Pixel, float>, float, double>;

/// The maps have NaN at their bad pixels, which saves reading a mask.
template <class Pixel>
FRAMEWIRE_ANY_DEVICE inline float correct_pixel(Pixel raw, float dark, float gain) {
  return static_cast<float>(static_cast<Exact<Pixel>>(raw) - static_cast<Exact<Pixel>>(dark)) * gain;
}

/// What a pass does with each pixel. Each includes checking it, but the first. The last two correct a
/// JUNGFRAU's word with the maps of its own gain, and for photons round the result.
enum class Treatment : std::uint8_t { plain, checked, corrected, energy, photons };

template <Treatment How>
inline constexpr bool kIsCorrection = How >= Treatment::corrected;
template <Treatment How>
inline constexpr bool kSwitchesGain =
    How >= Treatment::energy;  // NOLINT(*-avoid-c-style-cast): there is none

/// One pixel's part of both maps, so that a lone pixel costs one load.
struct alignas(8) DarkAndGain {
  float dark = 0;
  float gain = 1;
};

template <Treatment How, class Pixel>
FRAMEWIRE_ANY_DEVICE inline float correct_as(Pixel raw, float dark, float gain) {
  if constexpr (kSwitchesGain<How>) {
    const float value = correct_pixel(adc_of(raw), dark, is_reading(raw) ? gain : NAN);
    return How == Treatment::photons ? std::rint(value) : value;
  } else {
    return correct_pixel(raw, dark, gain);
  }
}

/// A pixel as it is stored, where NaN stands for an invalid one.
template <class Stored, class Real>
FRAMEWIRE_ANY_DEVICE inline Stored stored_as(Real value) {
  if constexpr (std::is_integral_v<Stored>) {
    return std::isnan(value) ? kInvalidMark<Stored> : static_cast<Stored>(value);
  } else {
    return static_cast<Stored>(value);
  }
}

/// Fused on a GPU and never on the CPU. Left to the compiler, two kernels might round it differently.
FRAMEWIRE_ANY_DEVICE inline double multiply_add(double one, double other, double addend) {
#ifdef __CUDA_ARCH__
  return fma(one, other, addend);
#else
  return one * other + addend;
#endif
}

/// Many, so that threads seldom meet at one.
struct BadPixelCounters {
  using Count = unsigned long long;  // NOLINT(google-runtime-int): atomicAdd takes no other.
  static constexpr unsigned kCounters = 2048;

  Count* counters = nullptr;

  FRAMEWIRE_ANY_DEVICE void add(unsigned any_number, unsigned pixels) const {
    if (pixels == 0) return;
#ifdef __CUDA_ARCH__
    atomicAdd(counters + any_number % kCounters, pixels);
#else
    __atomic_fetch_add(counters + any_number % kCounters, pixels, __ATOMIC_RELAXED);
#endif
  }
};

/// Sums over the values that are not NaN. They are taken about `pivot`, one of those values, since the
/// spread of a large, steady signal would vanish in the rounding of plain sums of squares.
struct Moments {
  double count = 0;
  double pivot = 0;
  double sum = 0;
  double squares = 0;
  double min = HUGE_VAL;
  double max = -HUGE_VAL;

  FRAMEWIRE_ANY_DEVICE static double pivot_for(double value) { return std::isfinite(value) ? value : 0; }

  FRAMEWIRE_ANY_DEVICE void merge(const Moments& other) {
    if (count == 0) pivot = other.pivot;
    const double shift = other.pivot - pivot;
    squares += multiply_add(shift, multiply_add(other.count, shift, 2 * other.sum), other.squares);
    sum += multiply_add(other.count, shift, other.sum);
    count += other.count;
    min = other.min < min ? other.min : min;
    max = other.max > max ? other.max : max;
  }
};

/// One thread's Moments.
template <class Real>
class RunningMoments {
 public:
  /// Returns the value's weight in a centroid.
  FRAMEWIRE_ANY_DEVICE double add(Real value) {
    const auto wide = static_cast<double>(value);
    if constexpr (std::is_integral_v<Real>) {
      if (count_++ == 0) pivot_ = wide;
      min_ = value < min_ ? value : min_;
      max_ = value > max_ ? value : max_;
    } else {
      if (std::isnan(value)) return 0;
      if (count_++ == 0) pivot_ = Moments::pivot_for(wide);
      min_ = std::fmin(min_, value);
      max_ = std::fmax(max_, value);
    }
    const double offset = wide - pivot_;
    sum_ += offset;
    squares_ = multiply_add(offset, offset, squares_);
    return wide;
  }

  FRAMEWIRE_ANY_DEVICE Moments total() const {
    if (count_ == 0) return {};
    return {static_cast<double>(count_), pivot_, sum_, squares_, static_cast<double>(min_),
            static_cast<double>(max_)};
  }

 private:
  using Limits = std::numeric_limits<Real>;
  static constexpr Real kLeast = Limits::is_integer ? Limits::lowest() : -Limits::infinity();
  static constexpr Real kMost = Limits::is_integer ? Limits::max() : Limits::infinity();

  unsigned count_ = 0;
  double pivot_ = 0;
  double sum_ = 0;
  double squares_ = 0;
  Real min_ = kMost;
  Real max_ = kLeast;
};

}  // namespace framewire::imaging
