#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "framewire/format.h"

namespace framewire {

class DiffractionScene;
class RadarScene;

/// The frames of `generate`. They depend on these fields alone, so a receiver can make them again to compare.
///
/// Nothing computes frames as fast as a link takes them. So a few images are made once and take turns,
/// and only the stamp makes every frame unique.
struct TestPattern {
  enum class Kind : std::uint8_t {
    /// Uniform over the type's whole range, or over [0, 1) for floats.
    noise,
    /// Bright spots that circle over a sloping, noisy background.
    scene,
    /// The `echoes`, in nearly Gaussian noise.
    radar,
    /// Photon counts of one `mean`, which stop at the type's largest value.
    poisson,
    /// Those of `diffraction`, which has a seed and a mean of its own.
    diffraction,
  };

  /// The stamp is the ID's bytes, lowest first, as the values of this many first components.
  static constexpr std::size_t kStampComponents = 8;

  FrameFormat format;
  Kind kind = Kind::noise;
  std::uint64_t seed = 0;
  /// How many images take turns. A prime, so that a frame left over in a ring is unlike the one expected.
  std::uint32_t distinct = 7;
  bool stamped = true;
  std::shared_ptr<const RadarScene> echoes{};
  double mean = 3;
  std::shared_ptr<const DiffractionScene> diffraction{};

  /// The image of the stream's frame number `index`, without a stamp.
  void draw(std::uint64_t index, std::byte* frame) const;
  std::size_t stamp_bytes() const;
  /// Writes the first stamp_bytes() of a frame.
  void stamp(std::uint64_t id, std::byte* frame) const;
};

}  // namespace framewire
