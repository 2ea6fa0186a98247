// Written as plain loops over whole rows, which compilers turn into vector code for any processor.
// Parting even bytes from odd ones, again and again, gives a row for each byte of a group of eight elements.
// What remains is to transpose 8 x 8 bits across eight of those rows.
#include "stages/codecs/bit_transpose.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)
#define FRAMEWIRE_FOR_EACH_PROCESSOR \
  __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FRAMEWIRE_FOR_EACH_PROCESSOR
#endif

namespace framewire {
namespace {

FRAMEWIRE_FOR_EACH_PROCESSOR
void part_bytes(const std::byte* __restrict from, std::byte* __restrict to, std::size_t half) {
#pragma omp simd
  for (std::size_t i = 0; i < half; ++i) {
    to[i] = from[2 * i];
    to[half + i] = from[2 * i + 1];
  }
}

FRAMEWIRE_FOR_EACH_PROCESSOR
void weave_bytes(const std::byte* __restrict from, std::byte* __restrict to, std::size_t half) {
#pragma omp simd
  for (std::size_t i = 0; i < half; ++i) {
    to[2 * i] = from[i];
    to[2 * i + 1] = from[half + i];
  }
}

/// Swaps the bits of `upper` that `mask` selects with the bits of `lower` that lie `distance` above them.
template <class Word>
[[gnu::always_inline]] inline void swap_bits(Word& lower, Word& upper, int distance, std::uint64_t mask) {
  const auto difference = static_cast<Word>(((lower >> distance) ^ upper) & mask);
  upper ^= difference;
  lower ^= static_cast<Word>(difference << distance);
}

template <class Word>
[[gnu::always_inline]] inline void transpose_words(const std::byte* from, std::size_t from_stride,
                                                   std::byte* to, std::size_t to_stride) {
  std::array<Word, 8> rows{};
#pragma GCC unroll 8
  for (std::size_t row = 0; row < 8; ++row) std::memcpy(&rows[row], from + row * from_stride, sizeof(Word));
  for (const std::size_t row : {0, 2, 4, 6}) swap_bits(rows[row], rows[row + 1], 1, 0x5555555555555555);
  for (const std::size_t row : {0, 1, 4, 5}) swap_bits(rows[row], rows[row + 2], 2, 0x3333333333333333);
  for (const std::size_t row : {0, 1, 2, 3}) swap_bits(rows[row], rows[row + 4], 4, 0x0f0f0f0f0f0f0f0f);
#pragma GCC unroll 8
  for (std::size_t row = 0; row < 8; ++row) std::memcpy(to + row * to_stride, &rows[row], sizeof(Word));
}

/// At each place along eight rows, bit b of row r becomes bit r of row b.
FRAMEWIRE_FOR_EACH_PROCESSOR
void transpose_rows(const std::byte* __restrict from, std::size_t from_stride, std::byte* __restrict to,
                    std::size_t to_stride, std::size_t length) {
  const std::size_t words = length / 8;
#pragma omp simd
  for (std::size_t i = 0; i < words; ++i)
    transpose_words<std::uint64_t>(from + 8 * i, from_stride, to + 8 * i, to_stride);
  for (std::size_t i = 8 * words; i < length; ++i)
    transpose_words<std::uint8_t>(from + i, from_stride, to + i, to_stride);
}

}  // namespace

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the scratch is written before it is read.
BitTransposer::BitTransposer(std::size_t element_bytes, std::size_t largest_block)
    : element_bytes_(element_bytes), largest_block_(std::max(largest_block, kUsualBlockBytes)) {
  if (largest_block > kUsualBlockBytes) larger_.resize(2 * largest_block);
  scratch_ = larger_.empty() ? usual_.data() : larger_.data();
}

std::span<const std::byte> BitTransposer::shuffle(std::span<const std::byte> block) {
  const std::size_t length = block.size() / (8 * element_bytes_);
  const std::byte* from = block.data();
  std::byte* to = scratch_;
  std::byte* spare = to + largest_block_;
  for (std::size_t rows = 1; rows < 8 * element_bytes_; rows *= 2) {
    part_bytes(from, to, block.size() / 2);
    from = to;
    std::swap(to, spare);
  }
  for (std::size_t byte = 0; byte < element_bytes_; ++byte)
    transpose_rows(from + byte * length, element_bytes_ * length, to + 8 * byte * length, length, length);
  return {to, block.size()};
}

void BitTransposer::unshuffle(std::span<std::byte> block) {
  const std::size_t length = block.size() / (8 * element_bytes_);
  std::byte* spare = scratch_;
  std::byte* rows = spare + largest_block_;
  for (std::size_t byte = 0; byte < element_bytes_; ++byte)
    transpose_rows(spare + 8 * byte * length, length, rows + byte * length, element_bytes_ * length, length);
  for (std::size_t count = 8 * element_bytes_; count > 2; count /= 2) {
    weave_bytes(rows, spare, block.size() / 2);
    std::swap(rows, spare);
  }
  weave_bytes(rows, block.data(), block.size() / 2);
}

}  // namespace framewire
