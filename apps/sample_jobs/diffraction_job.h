#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "stages/sources/diffraction_scene.h"

namespace framewire {

/// A hit finder with a profile of every frame, and the answers to check it by.
class DiffractionJob {
 public:
  struct Settings {
    /// So many of the scene's images take turns, as u16. It is a multiple of the scene's `hit_every`.
    std::uint32_t distinct = 1;
    /// As `split: bbox`, or else `none`.
    bool splits_pixels = true;
    bool solid_angle = true;
  };

  struct Findings {
    std::uint64_t hits = 0;
    /// The largest errors: relative, and in pixels.
    double profile_error = 0;
    double spot_error = 0;
    /// Of all frames: the spots that noise made.
    std::uint64_t stray_spots = 0;
  };

  /// The scene has spots.
  DiffractionJob(DiffractionScene scene, const Settings& settings);

  /// `integrate`, `spots` and `veto` for the frames of the step named `source`, as lines of a config. A
  /// `write` that follows them gets the hits.
  std::string steps(const std::string& source) const;

  /// Throws a RunError unless the files beside the config, in `folder`, and the `recording` are right for
  /// so many frames. Profiles are compared with float64 arithmetic that shares no code with `integrate`,
  /// spots with those that were drawn, and the first and last hits' pixels with their images'.
  Findings verify(const std::filesystem::path& folder, const std::filesystem::path& recording,
                  std::uint64_t frames) const;

 private:
  using Image = std::vector<std::uint16_t>;

  Image draw(std::uint64_t frame) const;
  double verify_profiles(const std::filesystem::path& path, std::uint64_t frames) const;
  void verify_spots(const std::filesystem::path& path, std::uint64_t frames, Findings& findings) const;
  void verify_recording(const std::filesystem::path& path, std::uint64_t hits) const;

  DiffractionScene scene_;
  Settings settings_;
  std::size_t bins_;
  /// In 1/nm.
  double highest_q_;
  /// For each image.
  std::vector<std::vector<double>> profiles_;
};

}  // namespace framewire
