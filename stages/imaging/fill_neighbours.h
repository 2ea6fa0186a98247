#pragma once

#include "stages/compute/packet.h"
#include "stages/imaging/pixel_math.h"

namespace framewire::imaging {

/// Corrects a frame, and gives each bad pixel the mean of the good ones among the eight around it.
template <class Pixel>
struct FillNeighboursWork {
  static constexpr unsigned kPixels = 4;
  static constexpr unsigned kAtOnce = 2;
  using Floats = Packet<float, kPixels>;

  struct Loaded {
    Packet<Pixel, kPixels> raw;
    Floats dark;
    Floats gain;
  };

  std::uint32_t packets = 0;
  std::uint32_t planes = 1;
  std::uint32_t rows = 1;
  std::uint32_t columns = 1;
  /// Null for a dark of 0 or a gain of 1.
  const float* dark = nullptr;
  const float* gain = nullptr;
  BadPixelCounters bad_pixels;
  Validity validity{};

  FRAMEWIRE_ANY_DEVICE Loaded load(const std::byte* input, std::uint32_t index) const {
    const std::uint32_t in_plane = planes == 1 ? index * kPixels : index * kPixels % (rows * columns);
    return {load_packet<Pixel, kPixels>(input, index), load_map(dark, in_plane, 0),
            load_map(gain, in_plane, 1)};
  }

  FRAMEWIRE_ANY_DEVICE Floats load_map(const float* map, std::uint32_t first, float absent) const {
    if (map == nullptr) return {{absent, absent, absent, absent}};
    if (planes == 1 || rows * columns % kPixels == 0)
      return load_packet<float, kPixels>(map, first / kPixels);
    Floats values{};
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < kPixels; ++i) values.at[i] = map[(first + i) % (rows * columns)];
    return values;
  }

  FRAMEWIRE_ANY_DEVICE void store(const Loaded& loaded, const std::byte* input, std::byte* output,
                                  std::uint32_t index) const {
    Floats values{};
    unsigned bad = validity.invalid_among(loaded.raw.at, index * kPixels);
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < kPixels; ++i) {
      values.at[i] = correct_pixel(loaded.raw.at[i], loaded.dark.at[i], loaded.gain.at[i]);
      bad |= std::isnan(values.at[i]) ? 1U << i : 0;
    }
    store_packet(output, index, values);
    unsigned filled = 0;
    for (std::uint32_t at = index * kPixels; bad != 0 && at < planes * rows * columns; ++at, bad >>= 1) {
      if ((bad & 1) == 0) continue;
      reinterpret_cast<float*>(output)[at] = mean_around(reinterpret_cast<const Pixel*>(input), at);
      ++filled;
    }
    bad_pixels.add(index / 64, filled);
  }

  /// 0 if none is good.
  FRAMEWIRE_ANY_DEVICE float mean_around(const Pixel* frame, std::uint32_t at) const {
    const std::uint32_t centre = at % (rows * columns);
    const Pixel* plane = frame + (at - centre);
    float sum = 0;
    float count = 0;
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < 9; ++i) {
      // Off the edge, these wrap to large numbers. The centre stands in, being bad, so that all load at once.
      const std::uint32_t row = centre / columns + i / 3 - 1;
      const std::uint32_t column = centre % columns + i % 3 - 1;
      const std::uint32_t other = row < rows && column < columns ? row * columns + column : centre;
      const float value =
          correct_pixel(plane[other], dark != nullptr ? dark[other] : 0, gain != nullptr ? gain[other] : 1);
      const bool bad = std::isnan(value) || validity.is_invalid(plane[other], at - centre + other);
      sum += bad ? 0 : value;
      count += bad ? 0 : 1;
    }
    return count > 0 ? sum / count : 0;
  }
};

}  // namespace framewire::imaging
