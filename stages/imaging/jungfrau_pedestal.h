#pragma once

#include "framewire/validity.h"
#include "stages/compute/packet.h"
#include "stages/imaging/jungfrau_word.h"

namespace framewire::imaging {

/// One dark frame's turn in the means for each gain. A packet is one pixel, as its neighbour may have another
/// gain.
struct PedestalWork {
  static constexpr unsigned kAtOnce = 4;

  struct alignas(8) Tally {
    std::uint32_t sum = 0;
    std::uint32_t count = 0;
  };

  std::uint32_t packets = 0;
  /// A plane for each gain.
  Tally* tallies = nullptr;
  Validity validity{};
  bool has_frame = true;
  /// Whether the means go out, and the tallies begin again.
  bool is_last = false;

  FRAMEWIRE_ANY_DEVICE std::uint16_t load(const std::byte* input, std::uint32_t index) const {
    return has_frame ? reinterpret_cast<const std::uint16_t*>(input)[index] : 0;
  }

  FRAMEWIRE_ANY_DEVICE void store(std::uint16_t word, const std::byte* /*input*/, std::byte* output,
                                  std::uint32_t index) const {
    if (has_frame && is_reading(word) && !validity.is_invalid(word, index)) {
      Tally& tally = tallies[gain_of(word) * packets + index];
      tally = {tally.sum + adc_of(word), tally.count + 1};
    }
    if (!is_last) return;
    for (std::uint32_t at = index; at < kGains * packets; at += packets) {
      const Tally tally = tallies[at];
      reinterpret_cast<float*>(output)[at] =
          tally.count > 0 ? static_cast<float>(static_cast<double>(tally.sum) / tally.count)
                          : kInvalidMark<float>;
      tallies[at] = {};
    }
  }
};

}  // namespace framewire::imaging
