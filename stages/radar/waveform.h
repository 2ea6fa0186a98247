#pragma once

#include <variant>

#include "framewire/transform.h"
#include "stages/formats/frame_file.h"
#include "stages/radar/complex.h"

namespace framewire::radar {

/// A transmitted pulse.
struct Waveform {
  struct Chirp {
    /// Negative for one that falls.
    double bandwidth_hz = 0;
    double duration_s = 0;
  };

  std::variant<Chirp, FrameFileSpec> source;

  static KeyKind kind();
  /// What a step reads for its key `waveform`.
  static std::vector<FileUse> files_of(const Options& step);

  const FrameFileSpec* file() const { return std::get_if<FrameFileSpec>(&source); }
  /// Throws an InputError if there would be more than `limit`, or if a chirp needs the stream's sample rate.
  std::vector<Complex> samples(const TextMap& attributes, std::size_t limit) const;
};

}  // namespace framewire::radar
