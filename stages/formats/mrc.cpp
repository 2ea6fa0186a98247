#include "stages/formats/mrc.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "stages/formats/half_float.h"
#include "stages/formats/raw.h"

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
  kMinimum = 19,
  kMaximum = 20,
  kExtendedHeaderBytes = 23,
  kImodStamp = 38,
  kImodFlags = 39,
  kMachineStamp = 53,
  kLabelCount = 55,
  kLabels = 56,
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

enum ImodFlag : std::uint8_t { kSignedBytes = 1, kNibblesInBytes = 16 };

/// Nothing unless IMOD, or a program that follows it, wrote the header.
std::optional<std::int32_t> imod_flags(const MrcHeader& header) {
  constexpr std::int32_t kImod = 1146047817;
  return header[kImodStamp] == kImod ? std::optional(header[kImodFlags]) : std::nullopt;
}

/// The standard's integers are signed, but older programs wrote unsigned ones in the same modes.
bool has_unsigned_range(const MrcHeader& header, float signed_end) {
  const auto minimum = std::bit_cast<float>(header[kMinimum]);
  const auto maximum = std::bit_cast<float>(header[kMaximum]);
  return minimum >= 0 && minimum <= maximum && maximum >= signed_end && maximum <= 2 * signed_end;
}

/// Mode 0 with two pixels in each byte, and a width that counts bytes.
bool has_nibbles_in_bytes(const MrcHeader& header, std::string_view first_label) {
  if (header[kMode] != 0) return false;
  if ((imod_flags(header).value_or(0) & kNibblesInBytes) != 0) return true;
  // Before there was a flag, SerialEM said so in the only label of its near-square frames.
  return header[kLabelCount] == 1 && first_label.find("4 bits packed") != std::string_view::npos &&
         header[kRows] > 1.5 * header[kColumns];
}

std::optional<DType> mrc_dtype(const MrcHeader& header) {
  switch (header[kMode]) {
    case 0:
      if (const auto flags = imod_flags(header)) return (*flags & kSignedBytes) != 0 ? DType::i8 : DType::u8;
      return has_unsigned_range(header, 128) ? DType::u8 : DType::i8;
    case 1:
      return !imod_flags(header) && has_unsigned_range(header, 32768) ? DType::u16 : DType::i16;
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
  Shape shape{length(kSections), length(kRows), length(kColumns)};
  const std::uint64_t start = sizeof header + length(kExtendedHeaderBytes);
  if (mode == kHalfFloatMode)
    return read_halves(read_what_is_whole(std::move(file), start, DType::u16, shape, big_endian));
  const bool in_bytes = has_nibbles_in_bytes(header, file.text(sizeof(std::int32_t) * kLabels, 80));
  if (dtype && !in_bytes) return read_what_is_whole(std::move(file), start, *dtype, shape, big_endian);
  if (in_bytes) shape[2] *= 2;
  Widening nibbles = nibble_widening(shape[2]);
  auto stored =
      read_what_is_whole(std::move(file), start, DType::u8, {shape[0], shape[1], nibbles.stored_granule});
  shape[0] = stored->shape[0];
  const std::string shortfall = stored->shortfall;
  auto pixels = read_widened(std::move(stored), shape, std::move(nibbles));
  pixels->shortfall = shortfall;
  return pixels;
}

}  // namespace framewire
