#pragma once

#include <span>
#include <string>

#include "framewire/format.h"

namespace framewire::dectris {

/// One channel's image or mask, where it lies in its message.
struct Pixels {
  /// `lz4` is framed as by HDF5's filter, or one bare block.
  enum class Packing : std::uint8_t { none, bslz4, lz4 };

  /// Empty in Stream v1.
  std::string channel;
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  DType dtype = DType::u8;
  Packing packing = Packing::none;
  /// What bslz4 has shuffled.
  std::uint64_t element_bytes = 0;
  std::span<const std::byte> bytes{};

  std::size_t plain_bytes() const { return rows * columns * size_of(dtype); }
  bool is_like(const Pixels& other) const {
    return channel == other.channel && rows == other.rows && columns == other.columns && dtype == other.dtype;
  }
  /// Whether its bytes are those of a compressed array.
  bool is_chunk() const { return packing == Packing::bslz4 && element_bytes == size_of(dtype); }

  /// Throws an InputError unless its size is within the limits, and one that so many bytes can stand for.
  void check_size() const;
  /// Fills plain_bytes() at `to`, or throws an InputError.
  void decode(std::byte* to) const;
};

}  // namespace framewire::dectris
