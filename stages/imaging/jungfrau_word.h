// A JUNGFRAU pixel's word: two bits for the gain that it has switched to, over 14 from the ADC. CUDA code
// includes this.
#pragma once

#include <cstdint>

#include "framewire/any_device.h"

namespace framewire::imaging {

inline constexpr unsigned kGains = 3;
inline constexpr unsigned kAdcBits = 14;
inline constexpr unsigned kAdcValues = 1U << kAdcBits;

FRAMEWIRE_ANY_DEVICE constexpr std::uint16_t adc_of(std::uint16_t word) { return word % kAdcValues; }

/// Whether its gain bits are other than G0's.
FRAMEWIRE_ANY_DEVICE constexpr bool has_switched(std::uint16_t word) { return word >= kAdcValues; }

/// The bits 0, 1 and 3 stand for G0, G1 and G2.
FRAMEWIRE_ANY_DEVICE constexpr unsigned gain_of(std::uint16_t word) { return (word / kAdcValues + 1) / 2; }

/// Not so with the gain bits 2, nor 0x4000 and 0xFFFF, which are faults, nor 0xC000, which is saturated.
FRAMEWIRE_ANY_DEVICE constexpr bool is_reading(std::uint16_t word) {
  return word != 0x4000 && (word < 0x8000 || word > 0xC000) && word != 0xFFFF;
}

}  // namespace framewire::imaging
