#pragma once

#include <cstddef>
#include <cstdint>

namespace framewire {

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;
inline constexpr std::size_t kGiB = 1024 * kMiB;

inline constexpr std::size_t kMaxFrameBytes = kGiB;
inline constexpr std::size_t kMaxRank = 4;
inline constexpr std::size_t kMaxFields = 64;
inline constexpr std::size_t kMaxColumns = 4096;
inline constexpr std::uint32_t kMaxSlots = 1024;
/// Of one frame, or of one stream's frames. A frame's missing bands are a bit each in 32.
inline constexpr std::size_t kMaxPeers = 32;
inline constexpr std::size_t kMaxConfigBytes = kMiB;
inline constexpr std::size_t kMaxConfigDepth = 32;
inline constexpr std::size_t kMaxSteps = 256;
/// A stream's name and metadata together, which must fit in one hello.
inline constexpr std::size_t kMaxStreamTextBytes = 12 * kKiB;
/// A stream's mask of invalid pixels, as the text of its attribute.
inline constexpr std::size_t kMaxMaskTextBytes = 16 * kMiB;

/// Up to here, a frame costs less to move and process than to hand from one sleeping thread to another.
inline constexpr std::size_t kSmallFrameBytes = kMiB;

constexpr std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}

}  // namespace framewire
