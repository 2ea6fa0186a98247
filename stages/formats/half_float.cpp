#include "stages/formats/half_float.h"

#include <bit>
#include <cstring>

namespace framewire {
namespace {

float from_half(std::uint16_t half) {
  constexpr std::uint32_t kInfinity = 0x7c00;
  const std::uint32_t magnitude = half & 0x7fffU;
  // Moved into a float's fields, it differs only by the bias of the exponent.
  const float value = magnitude >= kInfinity ? std::bit_cast<float>(magnitude << 13 | 0x7f800000U)
                                             : std::bit_cast<float>(magnitude << 13) * 0x1p112F;
  return half == magnitude ? value : -value;
}

}  // namespace

void widen_halves(std::span<const std::byte> stored, std::span<std::byte> wide) {
  for (std::size_t at = 0; at < stored.size(); at += 2) {
    std::uint16_t half = 0;
    std::memcpy(&half, &stored[at], sizeof half);
    const float value = from_half(half);
    std::memcpy(&wide[2 * at], &value, sizeof value);
  }
}

std::unique_ptr<ArrayReader> read_halves(std::unique_ptr<ArrayReader> stored) {
  const ArrayFacts facts = static_cast<const ArrayFacts&>(*stored);
  auto floats = read_widened(std::move(stored), facts.shape, {DType::f32, 2, 4, widen_halves});
  floats->stated_frame = facts.stated_frame;
  floats->shortfall = facts.shortfall;
  return floats;
}

}  // namespace framewire
