#pragma once

#include "framewire/validity.h"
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
  using Counts = Packet<std::uint32_t, kValues>;
  using Float = std::conditional_t<std::is_same_v<Input, double>, double, float>;

  struct Loaded {
    Packet<Input, kValues> values;
    Sums sums;
  };

  std::uint32_t packets = 0;
  Sums* sums = nullptr;
  /// Null if no pixel can be invalid. Else how often each has been in this sum, touched only when one is, and
  /// at the end.
  Counts* invalid = nullptr;
  Validity validity{};
  bool averages = false;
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
    const Counts counts = invalid != nullptr ? leave_out_invalid(loaded.values, index) : Counts{};
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < kValues; ++i) loaded.sums.at[i] += static_cast<Sum>(loaded.values.at[i]);
    if (!is_last) {
      sums[index] = loaded.sums;
    } else if (divisor == 0) {
      FRAMEWIRE_UNROLL
      for (unsigned i = 0; i < kValues; ++i)
        loaded.sums.at[i] = counts.at[i] != 0 ? kInvalidMark<Sum> : loaded.sums.at[i];
      store_packet(output, index, loaded.sums);
    } else {
      Packet<Float, kValues> floats{};
      FRAMEWIRE_UNROLL
      for (unsigned i = 0; i < kValues; ++i) {
        const bool has_none = averages ? counts.at[i] == divisor : counts.at[i] != 0;
        floats.at[i] =
            has_none ? kInvalidMark<Float>
                     : static_cast<Float>(static_cast<double>(loaded.sums.at[i]) / (divisor - counts.at[i]));
      }
      store_packet(output, index, floats);
    }
  }

  /// Makes them 0 and counts them. The counts that it returns are whole only if `is_last`.
  FRAMEWIRE_ANY_DEVICE Counts leave_out_invalid(Packet<Input, kValues>& values, std::uint32_t index) const {
    const unsigned found = has_frame ? validity.invalid_among(values.at, index * kValues) : 0;
    if (found == 0 && !is_last) return {};
    Counts counts = invalid[index];
    std::uint32_t any = 0;
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < kValues; ++i) {
      if ((found >> i & 1U) != 0) values.at[i] = 0;
      any |= counts.at[i] += found >> i & 1U;
    }
    if (any != 0) invalid[index] = is_last ? Counts{} : counts;
    return counts;
  }
};

}  // namespace framewire::imaging
