#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

namespace framewire {

inline constexpr std::size_t kUsualBlockBytes = 8192;

/// Turns a block of elements into rows, each with one bit of every element, and back. A block has a
/// multiple of eight elements, whose size is a power of two.
class BitTransposer {
 public:
  /// It allocates only for blocks that are larger than usual.
  BitTransposer(std::size_t element_bytes, std::size_t largest_block);
  BitTransposer(const BitTransposer&) = delete;
  BitTransposer& operator=(const BitTransposer&) = delete;

  /// The result lasts until the next call.
  std::span<const std::byte> shuffle(std::span<const std::byte> block);

  /// Where to put the rows for unshuffle().
  std::span<std::byte> room_for(std::size_t bytes) { return {scratch_, bytes}; }
  void unshuffle(std::span<std::byte> block);

 private:
  std::size_t element_bytes_;
  std::size_t largest_block_;
  /// Two blocks, in one of the next two.
  std::byte* scratch_;
  alignas(64) std::array<std::byte, 2 * kUsualBlockBytes> usual_;
  std::vector<std::byte> larger_;
};

}  // namespace framewire
