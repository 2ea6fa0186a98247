// What a hardware sender writes, and where.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "framewire/format.h"

namespace framewire::roce {

/// The bytes that follow a frame. Its fields are ranges of those bytes.
struct TrailerLayout {
  /// From the slot's start.
  std::size_t offset = 0;
  /// 0 if there is none.
  std::size_t bytes = 0;
  bool big_endian = true;
  /// Whether the CRC lacks its last inversion.
  bool jamcrc = false;
  std::optional<Range> count{};
  std::optional<Range> crc{};
  std::optional<Range> length{};
  std::optional<Range> seconds{};
  std::optional<Range> nanoseconds{};

  std::uint64_t read(std::span<const std::byte> trailer, Range field) const {
    std::uint64_t value = 0;
    for (std::uint64_t i = 0; i < field.count; ++i)
      value = value << 8 |
              std::to_integer<std::uint64_t>(trailer[big_endian ? field.first + i : field.end() - 1 - i]);
    return value;
  }
};

struct Layout {
  bool reliable = false;
  /// Else frames come by RDMA WRITE.
  bool by_send = false;

  std::size_t frame_bytes = 0;
  std::size_t stride = 0;
  std::uint32_t slots = 0;
  /// The length of each of a frame's SENDs but the last.
  std::size_t message_bytes = 0;

  // Bits of the immediate.
  std::optional<Range> slot_bits{};
  std::optional<Range> count_bits{};
  TrailerLayout trailer{};
  /// That of the stream's first frame, unless it is whatever comes first.
  std::optional<std::uint64_t> first_count = 0;

  bool checks_crc = false;
  /// From one mark to the next, or 0 for no marks.
  std::size_t mark_spacing = 0;

  bool uses_marks() const { return mark_spacing > 0; }
  /// How much of a slot the sender writes.
  std::size_t used_bytes() const { return trailer.bytes > 0 ? trailer.offset + trailer.bytes : frame_bytes; }
  std::size_t messages_per_frame() const { return (used_bytes() + message_bytes - 1) / message_bytes; }
};

inline std::uint64_t low_bits(std::uint64_t value, std::uint64_t bits) {
  return bits >= 64 ? value : value & ((std::uint64_t{1} << bits) - 1);
}

/// How far a counter of so many `bits` has moved, taking the shorter way round.
inline std::int64_t counter_step(std::uint64_t from, std::uint64_t to, std::uint64_t bits) {
  return static_cast<std::int64_t>((to - from) << (64 - bits)) >> (64 - bits);
}

}  // namespace framewire::roce
