#include "stages/codecs/lz4_check.h"

#include <cstdint>

namespace framewire {

bool is_lz4_block(std::span<const std::byte> block, std::size_t bytes) {
  constexpr std::size_t kShortestMatch = 4;
  constexpr std::size_t kLastLiterals = 5;
  constexpr std::size_t kLastMatchStart = 12;
  const auto* const from = reinterpret_cast<const std::uint8_t*>(block.data());
  const std::size_t size = block.size();
  std::size_t read = 0;
  std::size_t made = 0;
  const auto extended = [&](std::size_t length) {
    if (length < 15) return length;
    for (; read < size && from[read] == 255; ++read) length += 255;
    return read++ < size ? length + from[read - 1] : length;
  };
  while (read < size) {
    const unsigned token = from[read++];
    const std::size_t literals = extended(token >> 4);
    read += literals;
    made += literals;
    if (read + 2 > size) return read == size && made == bytes;
    const std::size_t distance = from[read] | from[read + 1] << 8;
    if (distance - 1 >= made || made + kLastMatchStart > bytes) return false;
    read += 2;
    made += kShortestMatch + extended(token & 15);
    if (made + kLastLiterals > bytes) return false;
  }
  return false;
}

}  // namespace framewire
