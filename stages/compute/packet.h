// Wide loads and stores, for code that runs on the CPU and on a GPU.
//
// Slots are aligned and padded to 256 bytes, so a frame's last packet may run past its end.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "framewire/launch.h"

/// Calls the macro `EACH` with every type that visit_component() can give.
#define FRAMEWIRE_EACH_COMPONENT(EACH) \
  EACH(std::uint8_t)                   \
  EACH(std::int8_t)                    \
  EACH(std::uint16_t)                  \
  EACH(std::int16_t)                   \
  EACH(std::uint32_t) EACH(std::int32_t) EACH(std::uint64_t) EACH(std::int64_t) EACH(float) EACH(double)

namespace framewire {

/// Neighbouring values that move in one instruction.
template <class T, unsigned Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Packet {
  T at[Count];  // NOLINT(*-avoid-c-arrays): std::array has no device functions
};

FRAMEWIRE_ANY_DEVICE constexpr std::uint32_t packets_for(std::size_t values, unsigned per_packet) {
  return static_cast<std::uint32_t>((values + per_packet - 1) / per_packet);
}

#ifdef __CUDACC__
template <std::size_t Bytes>
using Word = std::conditional_t<
    Bytes == 16, uint4,
    std::conditional_t<Bytes == 8, uint2, std::conditional_t<Bytes == 4, unsigned, unsigned short>>>;
#endif

/// For what will not be read again before the cache has turned over, so that it does not push out what will.
template <class T>
FRAMEWIRE_ANY_DEVICE inline T load_once(const T* address) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) <= 16) {
    const Word<sizeof(T)> word = __ldcs(reinterpret_cast<const Word<sizeof(T)>*>(address));
    T value;
    memcpy(&value, &word, sizeof value);
    return value;
  } else {
    return *address;
  }
#else
  return *address;
#endif
}

template <class T>
FRAMEWIRE_ANY_DEVICE inline void store_once(T* address, const T& value) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) <= 16) {
    Word<sizeof(T)> word;
    memcpy(&word, &value, sizeof value);
    __stcs(reinterpret_cast<Word<sizeof(T)>*>(address), word);
  } else {
    *address = value;
  }
#else
  *address = value;
#endif
}

/// Packet number `index` of a frame.
template <class T, unsigned Count>
FRAMEWIRE_ANY_DEVICE inline Packet<T, Count> load_packet(const void* frame, std::uint32_t index) {
  return load_once(static_cast<const Packet<T, Count>*>(frame) + index);
}

template <class T, unsigned Count>
FRAMEWIRE_ANY_DEVICE inline void store_packet(void* frame, std::uint32_t index,
                                              const Packet<T, Count>& packet) {
  store_once(static_cast<Packet<T, Count>*>(frame) + index, packet);
}

/// 16 bytes from any byte of a frame of `frame_bytes`. What lies past its end is undefined.
template <bool OftenAligned = true>
FRAMEWIRE_ANY_DEVICE inline Packet<std::uint32_t, 4> load_unaligned(const std::byte* frame,
                                                                    std::uint32_t offset,
                                                                    std::uint32_t frame_bytes) {
  Packet<std::uint32_t, 4> packet{};
#ifdef __CUDA_ARCH__
  if (OftenAligned && offset % sizeof packet == 0)
    return load_packet<std::uint32_t, 4>(frame, offset / sizeof packet);
  const auto* words = reinterpret_cast<const std::uint32_t*>(frame);
  const std::uint32_t last = (frame_bytes - 1) / 4;
  std::uint32_t low = words[offset / 4];
#pragma unroll
  for (unsigned i = 0; i < 4; ++i) {
    const std::uint32_t high = words[min(offset / 4 + i + 1, last)];
    packet.at[i] = __funnelshift_r(low, high, offset * 8);
    low = high;
  }
#else
  if (offset + sizeof packet <= frame_bytes) {
    std::memcpy(&packet, frame + offset, sizeof packet);
  } else {
    std::memcpy(&packet, frame + offset, frame_bytes - offset);
  }
#endif
  return packet;
}

/// `value * scale + offset`, rounded twice wherever it runs.
FRAMEWIRE_ANY_DEVICE inline double scale_and_shift(double value, double scale, double offset) {
#ifdef __CUDA_ARCH__
  return __dadd_rn(__dmul_rn(value, scale), offset);
#else
  const double product = value * scale;
  return product + offset;
#endif
}

}  // namespace framewire
