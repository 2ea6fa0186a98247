#pragma once

#include "framewire/validity.h"
#include "stages/compute/packet.h"

namespace framewire::imaging {

/// Marks the pixels of an output that is already made, where those of the input are invalid.
template <class Input>
struct MarkWork {
  static constexpr unsigned kValues = 4;
  static constexpr unsigned kAtOnce = 4;
  using Loaded = Packet<Input, kValues>;

  std::uint32_t packets = 0;
  std::uint32_t output_bytes = 4;
  AnyPixel mark;
  /// Whether valid pixels that look like the mark, an integer's maximum, give way by one.
  bool reserves = false;
  Validity validity{};

  FRAMEWIRE_ANY_DEVICE static Loaded load(const std::byte* input, std::uint32_t index) {
    return load_packet<Input, kValues>(input, index);
  }

  FRAMEWIRE_ANY_DEVICE void store(const Loaded& values, const std::byte* /*input*/, std::byte* output,
                                  std::uint32_t index) const {
    const unsigned invalid = validity.invalid_among(values.at, index * kValues);
    if (invalid == 0 && !reserves) return;
    if (output_bytes == 1) return mark_as<std::uint8_t>(invalid, output, index);
    if (output_bytes == 2) return mark_as<std::uint16_t>(invalid, output, index);
    if (output_bytes == 4) return mark_as<std::uint32_t>(invalid, output, index);
    mark_as<std::uint64_t>(invalid, output, index);
  }

  template <class Word>
  FRAMEWIRE_ANY_DEVICE void mark_as(unsigned invalid, std::byte* output, std::uint32_t index) const {
    auto words = load_packet<Word, kValues>(output, index);
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < kValues; ++i) {
      if (reserves && words.at[i] == mark.as<Word>()) --words.at[i];
      if ((invalid >> i & 1U) != 0) words.at[i] = mark.as<Word>();
    }
    store_packet(output, index, words);
  }
};

}  // namespace framewire::imaging
