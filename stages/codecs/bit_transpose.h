#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace framewire {

/// Turns a block of elements into rows, each with one bit of every element, and back. A block has a
/// multiple of eight elements, whose size is a power of two.
class BitTransposer {
 public:
  BitTransposer(std::size_t element_bytes, std::size_t largest_block)
      : element_bytes_(element_bytes), largest_block_(largest_block), scratch_(2 * largest_block) {}

  /// The result lasts until the next call.
  std::span<const std::byte> shuffle(std::span<const std::byte> block);

  /// Where to put the rows for unshuffle().
  std::span<std::byte> room_for(std::size_t bytes) { return {scratch_.data(), bytes}; }
  void unshuffle(std::span<std::byte> block);

 private:
  std::size_t element_bytes_;
  std::size_t largest_block_;
  std::vector<std::byte> scratch_;
};

}  // namespace framewire
