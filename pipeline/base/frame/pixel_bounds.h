// Turns a bound that was given as a number into one of a pixel's own type.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

namespace framewire {

/// The lowest `Pixel` that is not below `bound`, if there is one.
template <class Pixel>
std::optional<Pixel> lowest_from(long double bound) {
  using Limits = std::numeric_limits<Pixel>;
  const auto near = static_cast<Pixel>(std::clamp<long double>(Limits::is_integer ? std::ceil(bound) : bound,
                                                               Limits::lowest(), Limits::max()));
  if (near >= bound) return near;
  if constexpr (Limits::is_integer) {
    return std::nullopt;
  } else {
    return std::nextafter(near, Limits::infinity());
  }
}

template <class Pixel>
std::optional<Pixel> lowest_above(long double bound) {
  return lowest_from<Pixel>(std::nextafter(bound, HUGE_VALL));
}

}  // namespace framewire
