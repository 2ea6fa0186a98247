// Walks a rectangle of a frame in aligned packets, to reduce it to a few numbers. CUDA code includes this.
//
// A `Reducer` is what one thread has gathered. It has `add(packet, row, column)` for a packet that lies
// wholly inside and is all valid, and `add(pixel, row, column)` for the valid pixels of the rest.
#pragma once

#include "framewire/validity.h"
#include "stages/compute/packet.h"

namespace framewire::imaging {

template <class Pixel>
inline constexpr unsigned kScanPixels = 16 / sizeof(Pixel);
template <class Pixel>
using ScanPacket = Packet<Pixel, kScanPixels<Pixel>>;

struct Scan {
  std::uint32_t planes = 1;
  std::uint32_t frame_rows = 1;
  std::uint32_t frame_columns = 1;
  std::uint32_t first_row = 0;
  std::uint32_t rows = 1;
  std::uint32_t first_column = 0;
  std::uint32_t columns = 1;
  /// Else all pixels are given to the Reducer, which must pass over NaN.
  bool checks = false;
  Validity validity{};

  /// A frame as one long row, for work to which places mean nothing.
  static Scan flat(std::size_t pixels) {
    const auto length = static_cast<std::uint32_t>(pixels);
    return {.frame_columns = length, .columns = length};
  }

  template <class Pixel>
  FRAMEWIRE_ANY_DEVICE std::uint32_t packets_per_row() const {
    constexpr unsigned kPixels = kScanPixels<Pixel>;
    const bool rows_are_alike = frame_columns % kPixels == 0 || planes * frame_rows == 1;
    return packets_for(columns + (rows_are_alike ? first_column % kPixels : kPixels - 1), kPixels);
  }

  template <class Pixel>
  FRAMEWIRE_ANY_DEVICE std::uint32_t packets() const {
    return planes * rows * packets_per_row<Pixel>();
  }
};

/// One packet of a scan.
template <class Pixel, bool Checks>
struct ScanItem {
  static constexpr int kPixels = kScanPixels<Pixel>;

  ScanPacket<Pixel> pixels;
  int row;
  /// Of its first pixel, which may lie left of the rectangle.
  int column;
  /// Of that pixel in the frame.
  std::uint32_t place;

  FRAMEWIRE_ANY_DEVICE void load(const Scan& scan, const std::byte* frame, std::uint32_t index) {
    std::uint32_t line = 0;
    if (scan.planes * scan.rows > 1) line = index / scan.packets_per_row<Pixel>();
    const std::uint32_t plane = scan.planes == 1 ? 0 : line / scan.rows;
    row = static_cast<int>(scan.first_row + line - plane * scan.rows);
    const std::uint32_t row_start = (plane * scan.frame_rows + row) * scan.frame_columns;
    const std::uint32_t packet =
        (row_start + scan.first_column) / kPixels + index - line * scan.packets_per_row<Pixel>();
    place = packet * kPixels;
    column = static_cast<int>(place - row_start);
    if (column < static_cast<int>(scan.first_column + scan.columns))
      pixels = load_packet<Pixel, kPixels>(frame, packet);
  }

  template <class Reducer>
  FRAMEWIRE_ANY_DEVICE void add_to(Reducer& reducer, const Scan& scan) const {
    const auto first = static_cast<int>(scan.first_column);
    const auto end = static_cast<int>(scan.first_column + scan.columns);
    const unsigned invalid = Checks && column < end ? scan.validity.invalid_among(pixels.at, place) : 0;
    if (invalid == 0 && column >= first && column + kPixels <= end) return reducer.add(pixels, row, column);
    FRAMEWIRE_UNROLL
    for (int i = 0; i < kPixels; ++i) {
      if (column + i >= first && column + i < end && (invalid >> i & 1U) == 0)
        reducer.add(pixels.at[i], row, column + i);
    }
  }
};

}  // namespace framewire::imaging
