#pragma once

#include "stages/compute/packet.h"

namespace framewire::imaging {

/// Sums of so many 16-bit values fit in 32 bits.
inline constexpr std::uint32_t kMostFramesInASum = 65536;

/// One frame's turn in a running sum.
template <class Input>
struct AccumulateWork {
  static constexpr unsigned kValues = 4;
  static constexpr unsigned kAtOnce = 2;
  using Wider = std::conditional_t<sizeof(Input) <= 2, std::uint32_t, std::uint64_t>;
  using Sum =
      std::conditional_t<std::is_floating_point_v<Input> || sizeof(Input) == 8, double,
                         std::conditional_t<std::is_signed_v<Input>, std::make_signed_t<Wider>, Wider>>;
  using Sums = Packet<Sum, kValues>;
  using Float = std::conditional_t<std::is_same_v<Input, double>, double, float>;

  struct Loaded {
    Packet<Input, kValues> values;
    Sums sums;
  };

  std::uint32_t packets = 0;
  Sums* sums = nullptr;
  bool has_sum = false;
  bool has_frame = true;
  /// Whether the sum goes out. It does so as it is, or with a `divisor` as a Float.
  bool is_last = false;
  double divisor = 0;

  FRAMEWIRE_ANY_DEVICE Loaded load(const std::byte* input, std::uint32_t index) const {
    Loaded loaded{};
    if (has_frame) loaded.values = load_packet<Input, kValues>(input, index);
    if (has_sum) loaded.sums = sums[index];
    return loaded;
  }

  FRAMEWIRE_ANY_DEVICE void store(Loaded loaded, const std::byte* /*input*/, std::byte* output,
                                  std::uint32_t index) const {
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < kValues; ++i) loaded.sums.at[i] += static_cast<Sum>(loaded.values.at[i]);
    if (!is_last) {
      sums[index] = loaded.sums;
    } else if (divisor == 0) {
      store_packet(output, index, loaded.sums);
    } else {
      Packet<Float, kValues> floats{};
      FRAMEWIRE_UNROLL
      for (unsigned i = 0; i < kValues; ++i)
        floats.at[i] = static_cast<Float>(static_cast<double>(loaded.sums.at[i]) / divisor);
      store_packet(output, index, floats);
    }
  }
};

}  // namespace framewire::imaging
