#pragma once

#include <complex>

#include "framewire/attributes.h"
#include "framewire/format.h"
#include "framewire/keys.h"

namespace framewire {

/// The echoes of point targets, for `generate`. They are FMCW beat tones, or with a `waveform` delayed
/// pulses.
class RadarScene {
 public:
  /// `targets` and `waveform`.
  static std::vector<Key> keys();
  /// Adds the facts of a usual radar, where the source's `radar` key is silent.
  static TextMap completed(TextMap attributes, const Options& options);

  /// Throws a KeyError for a target that such frames cannot show.
  RadarScene(const Options& options, const TextMap& attributes, const FrameFormat& format);

  /// The sum of the echoes, where noise has a power of 1.
  std::complex<float> at(std::size_t plane, std::size_t row, std::size_t column) const;

 private:
  /// Its value is the product of one of each.
  struct Echo {
    std::vector<std::complex<float>> by_plane;
    std::vector<std::complex<float>> by_row;
    std::vector<std::complex<float>> by_column;
  };

  std::vector<Echo> echoes_;
};

}  // namespace framewire
