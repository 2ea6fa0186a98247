#pragma once

#include <cmath>

#include "framewire/dtype.h"
#include "framewire/validity.h"
#include "stages/compute/packet.h"

namespace framewire::imaging {

template <class Input>
struct ConvertWork {
  static constexpr unsigned kValues = 4;
  static constexpr unsigned kAtOnce = 4;
  using Loaded = Packet<Input, kValues>;

  std::uint32_t packets = 0;
  double scale = 1;
  double offset = 0;
  /// For integers, these are within the type's range.
  double lowest = 0;
  double highest = 0;
  NumberKind kind = NumberKind::floating;
  std::uint32_t output_bytes = 4;
  /// Whether invalid pixels become `mark`.
  bool marks = false;
  AnyPixel mark{};
  Validity validity{};

  FRAMEWIRE_ANY_DEVICE static Loaded load(const std::byte* input, std::uint32_t index) {
    return load_packet<Input, kValues>(input, index);
  }

  FRAMEWIRE_ANY_DEVICE void store(const Loaded& values, const std::byte* /*input*/, std::byte* output,
                                  std::uint32_t index) const {
    const unsigned invalid = marks ? validity.invalid_among(values.at, index * kValues) : 0;
    if (kind == NumberKind::floating)
      return output_bytes == 4 ? store_as<float>(values, invalid, output, index)
                               : store_as<double>(values, invalid, output, index);
    // Up to 32 bits, the signed types have the same low bits.
    if (output_bytes == 1) return store_as<std::uint8_t>(values, invalid, output, index);
    if (output_bytes == 2) return store_as<std::uint16_t>(values, invalid, output, index);
    if (output_bytes == 4) return store_as<std::uint32_t>(values, invalid, output, index);
    if (kind == NumberKind::signed_integer) return store_as<std::int64_t>(values, invalid, output, index);
    store_as<std::uint64_t>(values, invalid, output, index);
  }

  template <class Output>
  FRAMEWIRE_ANY_DEVICE void store_as(const Loaded& values, unsigned invalid, std::byte* output,
                                     std::uint32_t index) const {
    Packet<Output, kValues> converted{};
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < kValues; ++i) {
      double value = scale_and_shift(static_cast<double>(values.at[i]), scale, offset);
      if constexpr (std::is_floating_point_v<Input> && !std::is_floating_point_v<Output>)
        value = std::isnan(value) ? 0 : value;
      value = value < lowest ? lowest : value;
      converted.at[i] = nearest<Output>(value > highest ? highest : value);
    }
    if (invalid != 0) {
      FRAMEWIRE_UNROLL
      for (unsigned i = 0; i < kValues; ++i)
        converted.at[i] = (invalid >> i & 1U) != 0 ? mark.as<Output>() : converted.at[i];
    }
    store_packet(output, index, converted);
  }

  template <class Output>
  FRAMEWIRE_ANY_DEVICE static Output nearest(double value) {
    if constexpr (std::is_floating_point_v<Output>) {
      return static_cast<Output>(value);
    } else if constexpr (sizeof(Output) == 8) {
      return static_cast<Output>(std::rint(value));
    } else {
      // Doubles of this size are whole, so the sum is rounded, and its low bits are the integer. A GPU adds
      // four times as fast as it converts.
      const double shifted = value + 0x1.8p52;
      std::uint64_t bits = 0;
      memcpy(&bits, &shifted, sizeof bits);
      return static_cast<Output>(bits);
    }
  }
};

}  // namespace framewire::imaging
