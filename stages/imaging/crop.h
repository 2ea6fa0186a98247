#pragma once

#include "stages/compute/packet.h"

namespace framewire::imaging {

/// Copies a rectangle of bytes out of each plane.
struct CropWork {
  using Bytes = Packet<std::uint32_t, 4>;
  static constexpr unsigned kAtOnce = 2;

  std::uint32_t packets = 0;
  std::uint32_t input_bytes = 0;
  std::uint32_t output_bytes = 0;
  std::uint32_t plane_bytes = 0;
  std::uint32_t row_bytes = 0;
  std::uint32_t corner = 0;
  std::uint32_t kept_rows = 0;
  std::uint32_t kept_row_bytes = 0;

  FRAMEWIRE_ANY_DEVICE std::uint32_t start_of(std::uint32_t kept_row) const {
    return kept_row / kept_rows * plane_bytes + kept_row % kept_rows * row_bytes + corner;
  }

  FRAMEWIRE_ANY_DEVICE Bytes load(const std::byte* input, std::uint32_t index) const {
    const std::uint32_t first = index * sizeof(Bytes);
    return load_unaligned(input, start_of(first / kept_row_bytes) + first % kept_row_bytes, input_bytes);
  }

  FRAMEWIRE_ANY_DEVICE void store(Bytes bytes, const std::byte* input, std::byte* output,
                                  std::uint32_t index) const {
    const std::uint32_t first = index * sizeof(Bytes);
    // Where a row ends inside the packet, the rest of it comes from the rows below.
    for (std::uint32_t have = kept_row_bytes - first % kept_row_bytes;
         have < sizeof(Bytes) && first + have < output_bytes; have += kept_row_bytes) {
      const Bytes next = load_unaligned(input, start_of((first + have) / kept_row_bytes) - have, input_bytes);
      FRAMEWIRE_UNROLL
      for (unsigned word = 0; word < 4; ++word) {
        const int kept = static_cast<int>(have) - static_cast<int>(4 * word);
        const std::uint32_t mask = kept >= 4 ? ~0U : (1U << (kept > 0 ? 8 * kept : 0)) - 1;
        bytes.at[word] = (bytes.at[word] & mask) | (next.at[word] & ~mask);
      }
    }
    store_packet(output, index, bytes);
  }
};

}  // namespace framewire::imaging
