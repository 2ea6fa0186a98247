// A JUNGFRAU's pedestals and gains, from files in the layouts that docs/jungfrau.md lists.
#pragma once

#include <optional>

#include "stages/imaging/calibration_map.h"

namespace framewire::imaging {

/// Throws an InputError unless the frames could be a JUNGFRAU's words.
void require_words(const FrameFormat& frames);

/// A map with a plane for each gain. Its methods throw an InputError for what is wrong with its files.
class GainPlanes {
 public:
  enum class Of : std::uint8_t { pedestal, gain };

  /// Of the step's key for it.
  static const char* key_for(Of which) { return which == Of::pedestal ? "pedestal" : "gain"; }
  static KeyKind kind();

  GainPlanes(const Options& options, Of which);

  /// Never throws.
  std::vector<std::filesystem::path> files() const;
  /// As far as that does not depend on the frames.
  void check() const;
  void check(const FrameFormat& frames) const;
  /// As hash_of_map(), over all its files.
  std::string hash() const;
  /// G0, G1 and G2, each as large as a frame. NaN where the files have no valid value.
  std::vector<double> load(const FrameFormat& frames) const;

 private:
  Of which_;
  std::vector<CalibrationMap> entries_;
  std::optional<bool> high_gain_;
};

}  // namespace framewire::imaging
