// Bitshuffle in a thread's registers. Eight elements make one byte of each bit plane.
#pragma once

#include <cstdint>
#include <type_traits>

namespace framewire::bit_planes {

template <unsigned kElementBytes>
struct alignas(kElementBytes == 1 ? 8 : 16) Eight {
  std::uint32_t words[2 * kElementBytes];
};

/// A word of the bytes at four places, which must be constants once loops are unrolled.
__device__ __forceinline__ std::uint32_t gather(const std::uint32_t* words, unsigned a, unsigned b,
                                                unsigned c, unsigned d) {
  const unsigned one = a / 4;
  const unsigned other = d / 4;
  const auto place = [&](unsigned byte) { return byte % 4 + (byte / 4 == one ? 0 : 4); };
  if ((b / 4 == one || b / 4 == other) && (c / 4 == one || c / 4 == other))
    return __byte_perm(words[one], words[other], place(a) | place(b) << 4 | place(c) << 8 | place(d) << 12);
  const auto pair = [&](unsigned low, unsigned high) {
    return __byte_perm(words[low / 4], words[high / 4], low % 4 | (4 + high % 4) << 4);
  };
  return __byte_perm(pair(a, b), pair(c, d), 0x5410);
}

/// Bit b of byte r becomes bit r of byte b.
__device__ __forceinline__ void transpose(std::uint32_t& low, std::uint32_t& high) {
  const auto swap_within = [](std::uint32_t word, int distance, std::uint32_t mask) {
    const std::uint32_t difference = (word ^ word >> distance) & mask;
    return word ^ difference ^ difference << distance;
  };
  const std::uint32_t first = swap_within(swap_within(low, 7, 0x00aa00aa), 14, 0x0000cccc);
  const std::uint32_t second = swap_within(swap_within(high, 7, 0x00aa00aa), 14, 0x0000cccc);
  low = (first & 0x0f0f0f0f) | (second << 4 & 0xf0f0f0f0);
  high = (first >> 4 & 0x0f0f0f0f) | (second & 0xf0f0f0f0);
}

/// `column` is their byte of the first plane.
template <unsigned kElementBytes>
__device__ __forceinline__ void shuffle(const Eight<kElementBytes>& elements, std::uint8_t* column,
                                        unsigned plane_bytes) {
#pragma unroll
  for (unsigned byte = 0; byte < kElementBytes; ++byte) {
    const auto of = [&](unsigned element) { return element * kElementBytes + byte; };
    std::uint32_t halves[2]{gather(elements.words, of(0), of(1), of(2), of(3)),
                            gather(elements.words, of(4), of(5), of(6), of(7))};
    transpose(halves[0], halves[1]);
#pragma unroll
    for (unsigned bit = 0; bit < 8; ++bit)
      column[(8 * byte + bit) * plane_bytes] = static_cast<std::uint8_t>(halves[bit / 4] >> bit % 4 * 8);
  }
}

template <unsigned kElementBytes>
__device__ __forceinline__ Eight<kElementBytes> unshuffle(const std::uint8_t* column, unsigned plane_bytes) {
  // The first bytes of all eight, then their second, and so on.
  std::uint32_t parted[2 * kElementBytes]{};
#pragma unroll
  for (unsigned plane = 0; plane < 8 * kElementBytes; ++plane)
    parted[plane / 4] += std::uint32_t{column[plane * plane_bytes]} << plane % 4 * 8;
#pragma unroll
  for (unsigned byte = 0; byte < kElementBytes; ++byte) transpose(parted[2 * byte], parted[2 * byte + 1]);
  Eight<kElementBytes> elements;
#pragma unroll
  for (unsigned word = 0; word < 2 * kElementBytes; ++word) {
    const auto of = [&](unsigned i) {
      return (4 * word + i) % kElementBytes * 8 + (4 * word + i) / kElementBytes;
    };
    elements.words[word] = gather(parted, of(0), of(1), of(2), of(3));
  }
  return elements;
}

/// Calls `function` with the size as a constant.
template <class Function>
void with_element_bytes(unsigned bytes, Function function) {
  if (bytes == 1) function(std::integral_constant<unsigned, 1>());
  if (bytes == 2) function(std::integral_constant<unsigned, 2>());
  if (bytes == 4) function(std::integral_constant<unsigned, 4>());
  if (bytes == 8) function(std::integral_constant<unsigned, 8>());
  if (bytes == 16) function(std::integral_constant<unsigned, 16>());
}

}  // namespace framewire::bit_planes
