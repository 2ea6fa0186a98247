// Tells a frame's invalid pixels, on either device. The parts of a complex value count as two pixels.
// CUDA code includes this.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "framewire/any_device.h"

namespace framewire {

/// What a step leaves in place of an invalid pixel.
template <class Pixel>
inline constexpr Pixel kInvalidMark =
    std::numeric_limits<Pixel>::is_integer ? std::numeric_limits<Pixel>::max()
                                           : std::numeric_limits<Pixel>::quiet_NaN();

/// A pixel of any type, for work that learns the type late.
struct AnyPixel {
  std::uint64_t bits = 0;

  template <class Pixel>
  static AnyPixel of(Pixel pixel) {
    AnyPixel any;
    memcpy(&any.bits, &pixel, sizeof pixel);
    return any;
  }

  template <class Pixel>
  FRAMEWIRE_ANY_DEVICE Pixel as() const {
    Pixel pixel;
    memcpy(&pixel, &bits, sizeof pixel);
    return pixel;
  }
};

struct Validity {
  /// Pixels `first` up to `end` are invalid in a frame that lacks any of `bands`.
  struct Span {
    std::uint32_t first = 0;
    std::uint32_t end = 0;
    std::uint32_t bands = 0;
  };

  /// Valid values are from `lowest` to `highest`, which leaves out NaN, and if `excludes` are not `excluded`.
  AnyPixel lowest;
  AnyPixel highest;
  AnyPixel excluded;
  bool excludes = false;
  /// Null, or a bit for each pixel, padded as a slot is.
  const std::uint32_t* mask = nullptr;
  const Span* spans = nullptr;
  /// 0 for a frame that has all its bands.
  std::uint32_t span_count = 0;
  std::uint32_t missing_bands = 0;

  template <class Pixel>
  FRAMEWIRE_ANY_DEVICE bool is_outside(Pixel pixel) const {
    // Without a branch, so that the CPU's loops vectorise.
    return (static_cast<int>(pixel >= lowest.as<Pixel>()) & static_cast<int>(pixel <= highest.as<Pixel>())) ==
           0;
  }

  /// Else is_outside() tells all, as it does for most streams.
  FRAMEWIRE_ANY_DEVICE bool has_exceptions() const { return excludes || has_places(); }
  FRAMEWIRE_ANY_DEVICE bool has_places() const { return mask != nullptr || span_count != 0; }

  /// A bit for each of up to 16 pixels from `first` on, set if it is invalid whatever its value.
  FRAMEWIRE_ANY_DEVICE unsigned by_place(std::uint32_t first, unsigned count) const {
    if (!has_places()) return 0;
    unsigned bits = 0;
    if (mask != nullptr)
      bits =
          static_cast<unsigned>((std::uint64_t{mask[first / 32 + 1]} << 32 | mask[first / 32]) >> first % 32);
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (std::uint32_t i = 0; i < span_count; ++i) {
      const Span span = spans[i];
      if ((span.bands & missing_bands) == 0 || span.end <= first || span.first >= first + count) continue;
      const unsigned from_first = span.first > first ? ~0U << (span.first - first) : ~0U;
      bits |= span.end < first + count ? from_first & ~(~0U << (span.end - first)) : from_first;
    }
    return bits & ~(~0U << count);
  }

  template <class Pixel>
  FRAMEWIRE_ANY_DEVICE bool is_excluded(Pixel pixel) const {
    return excludes && pixel == excluded.as<Pixel>();
  }

  template <class Pixel>
  FRAMEWIRE_ANY_DEVICE bool is_invalid(Pixel pixel, std::uint32_t place) const {
    return is_outside(pixel) || is_excluded(pixel) || by_place(place, 1) != 0;
  }

  /// A bit for each of `pixels`, whose first is at `first` in the frame.
  template <class Pixel, unsigned Count>
  // NOLINTNEXTLINE(*-avoid-c-arrays): std::array has no device functions
  FRAMEWIRE_ANY_DEVICE unsigned invalid_among(const Pixel (&pixels)[Count], std::uint32_t first) const {
    if (!has_exceptions() && !any_outside(pixels)) return 0;
    unsigned bits = by_place(first, Count);
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < Count; ++i)
      bits |= is_outside(pixels[i]) || is_excluded(pixels[i]) ? 1U << i : 0;
    return bits;
  }

  template <class Pixel, unsigned Count>
  // NOLINTNEXTLINE(*-avoid-c-arrays)
  FRAMEWIRE_ANY_DEVICE bool any_outside(const Pixel (&pixels)[Count]) const {
#ifdef __CUDA_ARCH__
    if constexpr (std::is_same_v<Pixel, std::uint16_t> && Count == 8) {
      unsigned pairs[4];
      memcpy(pairs, pixels, sizeof pairs);
      const unsigned lows = __vminu2(__vminu2(pairs[0], pairs[1]), __vminu2(pairs[2], pairs[3]));
      const unsigned highs = __vmaxu2(__vmaxu2(pairs[0], pairs[1]), __vmaxu2(pairs[2], pairs[3]));
      return min(lows & 0xffff, lows >> 16) < lowest.as<Pixel>() ||
             max(highs & 0xffff, highs >> 16) > highest.as<Pixel>();
    }
#endif
    int any = 0;
    FRAMEWIRE_UNROLL
    for (const Pixel pixel : pixels) any |= static_cast<int>(is_outside(pixel));
    return any != 0;
  }
};

}  // namespace framewire
