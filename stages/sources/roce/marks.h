// A mark is a random word that is put where a packet is to land. One that is still there shows a hole.
#pragma once

#include <cstring>

#include "framewire/any_device.h"
#include "stages/sources/roce/layout.h"

namespace framewire::roce {

inline constexpr std::size_t kMarkBytes = 8;
/// Data would equal a shorter one too often.
inline constexpr std::size_t kShortestMark = 4;
/// Packets that are longer than the marks are apart begin at multiples of this.
inline constexpr std::size_t kPacketStep = 128;

/// The marks of one stretch of a slot: one ends each `spacing` bytes, and the last ends the stretch.
struct Marks {
  std::uint64_t word = 0;
  std::size_t bytes = 0;
  std::size_t spacing = 1;

  FRAMEWIRE_ANY_DEVICE std::size_t count() const { return (bytes + spacing - 1) / spacing; }

  FRAMEWIRE_ANY_DEVICE bool is_in(const std::byte* stretch, std::size_t index) const {
    const std::byte* at = stretch + start(index);
    if (is_word(at, index)) return *reinterpret_cast<const std::uint64_t*>(at) == word;
    bool same = true;
    for (std::size_t i = 0; i < length(index); ++i) same &= at[i] == static_cast<std::byte>(word >> 8 * i);
    return same;
  }

  FRAMEWIRE_ANY_DEVICE void put_in(std::byte* stretch, std::size_t index) const {
    std::byte* at = stretch + start(index);
    if (is_word(at, index)) {
      *reinterpret_cast<std::uint64_t*>(at) = word;
      return;
    }
    for (std::size_t i = 0; i < length(index); ++i) at[i] = static_cast<std::byte>(word >> 8 * i);
  }

  /// It never reaches back into the packet before, whose arrival would spoil it.
  FRAMEWIRE_ANY_DEVICE std::size_t length(std::size_t index) const {
    const std::size_t in_place = end(index) - index * spacing;
    const std::size_t in_step = (end(index) - 1) % kPacketStep + 1;
    const std::size_t room = in_place < in_step ? in_place : in_step;
    return room < kMarkBytes ? room : kMarkBytes;
  }

 private:
  FRAMEWIRE_ANY_DEVICE std::size_t end(std::size_t index) const {
    return (index + 1) * spacing < bytes ? (index + 1) * spacing : bytes;
  }
  FRAMEWIRE_ANY_DEVICE std::size_t start(std::size_t index) const { return end(index) - length(index); }
  FRAMEWIRE_ANY_DEVICE bool is_word(const std::byte* at, std::size_t index) const {
    return length(index) == kMarkBytes && reinterpret_cast<std::uintptr_t>(at) % kMarkBytes == 0;
  }
};

inline Marks frame_marks(const Layout& layout, std::uint64_t word) {
  return layout.uses_marks() ? Marks{word, layout.frame_bytes, layout.mark_spacing} : Marks{};
}

/// A trailer may be cut between two packets anywhere, so it is all marks, but for bytes too few for one.
inline Marks trailer_marks(const Layout& layout, std::uint64_t word) {
  if (!layout.uses_marks()) return {};
  const std::size_t rest = layout.trailer.bytes % kMarkBytes;
  return {word, layout.trailer.bytes - (rest < kShortestMark ? rest : 0), kMarkBytes};
}

}  // namespace framewire::roce
