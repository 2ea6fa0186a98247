#include "stages/formats/mrc.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <fstream>

namespace framewire {
namespace {

/// The header is 256 words. These are the places of those that matter here.
using MrcHeader = std::array<std::int32_t, 256>;
enum MrcWord : std::uint8_t {
  kColumns = 0,
  kRows = 1,
  kSections = 2,
  kMode = 3,
  kColumnAxis = 16,
  kExtendedHeaderBytes = 23,
  kImodStamp = 38,
  kImodFlags = 39,
  kMachineStamp = 53,
};

constexpr std::int32_t kHalfFloatMode = 12;
constexpr std::int32_t kColourMode = 16;
constexpr std::int32_t kNibbleMode = 101;

MrcHeader swapped(MrcHeader header) {
  swap_byte_order(std::as_writable_bytes(std::span(header)), DType::i32);
  return header;
}

/// Old files have no machine stamp and some have a wrong one, so the small numbers are asked first.
bool is_big_endian(const MrcHeader& header) {
  const MrcHeader other = swapped(header);
  const auto smaller = [&](MrcWord word) {
    return static_cast<std::uint32_t>(other[word]) < static_cast<std::uint32_t>(header[word]);
  };
  if (header[kMode] != 0) return smaller(kMode);
  if (header[kColumnAxis] != 0) return smaller(kColumnAxis);
  const int stamp = header[kMachineStamp] & 0xff;
  return stamp == 0x11 || (stamp != 0x44 && smaller(kColumns));
}

std::optional<DType> mrc_dtype(const MrcHeader& header) {
  constexpr std::int32_t kImod = 1146047817;
  switch (header[kMode]) {
    case 0:
      // The standard's bytes are signed, and IMOD's only if it says so.
      return header[kImodStamp] == kImod && (header[kImodFlags] & 1) == 0 ? DType::u8 : DType::i8;
    case 1:
      return DType::i16;
    case 2:
      return DType::f32;
    case 3:
      return DType::ci16;
    case 4:
      return DType::cf32;
    case 6:
      return DType::u16;
    default:
      return std::nullopt;
  }
}

float from_half(std::uint16_t half) {
  constexpr std::uint32_t kInfinity = 0x7c00;
  const std::uint32_t magnitude = half & 0x7fffU;
  // Moved into a float's fields, it differs only by the bias of the exponent.
  const float value = magnitude >= kInfinity ? std::bit_cast<float>(magnitude << 13 | 0x7f800000U)
                                             : std::bit_cast<float>(magnitude << 13) * 0x1p112F;
  return half == magnitude ? value : -value;
}

void widen_halves(std::span<const std::byte> stored, std::span<std::byte> wide) {
  for (std::size_t at = 0; at < stored.size(); at += 2) {
    std::uint16_t half = 0;
    std::memcpy(&half, &stored[at], sizeof half);
    const float value = from_half(half);
    std::memcpy(&wide[2 * at], &value, sizeof value);
  }
}

/// The low half of a byte comes first, and each row begins a new byte.
Widening nibble_widening(std::size_t columns) {
  const std::size_t row_bytes = (columns + 1) / 2;
  return {DType::u8, row_bytes, columns, [=](std::span<const std::byte> stored, std::span<std::byte> wide) {
            for (std::size_t row = 0; row < wide.size() / columns; ++row) {
              for (std::size_t i = 0; i < columns; ++i)
                wide[row * columns + i] = stored[row * row_bytes + i / 2] >> (i % 2 * 4) & std::byte{0xf};
            }
          }};
}

}  // namespace

bool has_mrc_stamp(const std::filesystem::path& path) {
  constexpr std::streamoff kStampOffset = 208;
  std::string stamp(3, '\0');
  // Reading a pipe would take its frames.
  if (std::error_code error; is_regular_file(path, error))
    std::ifstream(path, std::ios::binary).seekg(kStampOffset).read(stamp.data(), 3);
  return stamp == "MAP";
}

std::unique_ptr<ArrayReader> read_mrc(InputFile file) {
  MrcHeader header{};
  file.read(0, std::as_writable_bytes(std::span(header)));
  const bool big_endian = is_big_endian(header);
  if (big_endian) header = swapped(header);
  const std::int32_t mode = header[kMode];
  const auto dtype = mrc_dtype(header);
  if (mode == kColourMode) throw_bad_file(file.path(), "is a colour image; convert it to greyscale");
  if ((!dtype && mode != kHalfFloatMode && mode != kNibbleMode) || header[kExtendedHeaderBytes] < 0 ||
      std::min({header[kColumns], header[kRows], header[kSections]}) < 0) {
    throw_bad_file(file.path(),
                   fmt::format("is not an MRC file, or is damaged: its header gives mode {} and {} x {} x {} "
                               "values; export it again, or give it its format's extension",
                               mode, header[kSections], header[kRows], header[kColumns]));
  }
  const auto length = [&](MrcWord word) { return static_cast<std::uint64_t>(header[word]); };
  const Shape shape{length(kSections), length(kRows), length(kColumns)};
  const std::uint64_t start = sizeof header + length(kExtendedHeaderBytes);
  if (dtype) return read_contiguous(std::move(file), start, *dtype, shape, big_endian);
  if (mode == kHalfFloatMode) {
    return read_widened(read_contiguous(std::move(file), start, DType::u16, shape, big_endian), shape,
                        {DType::f32, 2, 4, widen_halves});
  }
  Widening nibbles = nibble_widening(shape[2]);
  auto stored =
      read_contiguous(std::move(file), start, DType::u8, {shape[0], shape[1], nibbles.stored_granule});
  return read_widened(std::move(stored), shape, std::move(nibbles));
}

}  // namespace framewire
