#pragma once

#include "stages/compute/packet.h"

namespace framewire::imaging {

enum class Packing : std::uint8_t { mono10p, mono12p, mono12packed, big_endian, little_endian };

/// Eight pixels from `Bits` bytes. They lie end to end, lowest bit first.
template <unsigned Bits>
struct UnpackWork {
  static constexpr unsigned kPixels = 8;
  static constexpr unsigned kAtOnce = 2;

  std::uint32_t packets = 0;
  std::uint32_t input_bytes = 0;
  /// As in GigE Vision's Mono12Packed, where the first pixel of a pair has its high byte first.
  bool high_byte_first = false;

  FRAMEWIRE_ANY_DEVICE Packet<std::uint32_t, 4> load(const std::byte* input, std::uint32_t index) const {
    return load_unaligned<false>(input, index * Bits, input_bytes);
  }

  FRAMEWIRE_ANY_DEVICE void store(const Packet<std::uint32_t, 4>& words, const std::byte* /*input*/,
                                  std::byte* output, std::uint32_t index) const {
    Packet<std::uint16_t, kPixels> pixels{};
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < kPixels; ++i) {
      const unsigned word = i * Bits / 32;
      const std::uint64_t pair = words.at[word] | std::uint64_t{words.at[word + 1]} << 32;
      const auto value = static_cast<std::uint32_t>(pair >> (i * Bits % 32)) & ((1U << Bits) - 1);
      pixels.at[i] = static_cast<std::uint16_t>(
          high_byte_first && i % 2 == 0 ? (value & 0xff) << 4 | value >> 8 : value);
    }
    store_packet(output, index, pixels);
  }
};

/// Reverses the bytes of each value.
struct SwapWork {
  using Words = Packet<std::uint32_t, 4>;
  static constexpr unsigned kAtOnce = 2;

  std::uint32_t packets = 0;
  std::uint32_t value_bytes = 1;

  FRAMEWIRE_ANY_DEVICE static Words load(const std::byte* input, std::uint32_t index) {
    return load_packet<std::uint32_t, 4>(input, index);
  }

  FRAMEWIRE_ANY_DEVICE void store(const Words& words, const std::byte* /*input*/, std::byte* output,
                                  std::uint32_t index) const {
    Words swapped{};
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < 4; ++i) {
      std::uint32_t word = value_bytes >= 8 ? words.at[i ^ 1] : words.at[i];
      if (value_bytes >= 4) word = word << 16 | word >> 16;
      swapped.at[i] = value_bytes >= 2 ? (word & 0x00ff00ff) << 8 | (word >> 8 & 0x00ff00ff) : word;
    }
    store_packet(output, index, swapped);
  }
};

}  // namespace framewire::imaging
